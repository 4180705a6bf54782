_base_ = "../daformer/daformer_mit-b5_gta5-to-cityscapes_paper.py"
train_cfg = dict(
    stage2=dict(method=dict(name="mic", addons=dict(masked=dict(type="MaskedConsistency"))))
)

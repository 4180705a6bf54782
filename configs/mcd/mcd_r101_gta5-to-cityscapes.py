_base_ = "../source_only/source_only_r101_gta5-to-cityscapes.py"
train_cfg = dict(stage2=dict(method=dict(type="MCD", beta=0)))

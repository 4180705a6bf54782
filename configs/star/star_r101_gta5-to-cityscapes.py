_base_ = "../source_only/source_only_r101_gta5-to-cityscapes.py"
optim_wrapper = dict(parts=dict(spread=dict(lr_mult=10)))
train_cfg = dict(stage2=dict(method=dict(type="STAR", beta=0)))

_base_ = "adaptsegnet_r101_gta5-to-cityscapes.py"
model = dict(backbone=dict(out_indices=(2, 3)))
optim_wrapper = dict(parts=dict(auxiliary=dict(lr_mult=10)))
train_cfg = dict(stage2=dict(method=dict(multi_level=True)))

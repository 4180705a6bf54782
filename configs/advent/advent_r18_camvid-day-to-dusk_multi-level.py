_base_ = "advent_r18_camvid-day-to-dusk.py"
model = dict(backbone=dict(out_indices=(2, 3)))
optim_wrapper = dict(parts=dict(auxiliary=dict(lr_mult=5)))
train_cfg = dict(stage2=dict(method=dict(multi_level=True)))

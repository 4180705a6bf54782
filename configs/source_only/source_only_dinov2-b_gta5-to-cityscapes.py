# The size for a GPU. Not tuned.
_base_ = [
    "../_base_/models/dinov2-b_detail.py",
    "../_base_/datasets/gta5-to-cityscapes_512px.py",
    "../_base_/schedules/adamw_frozen.py",
    "../_base_/default_runtime.py",
]
optim_wrapper = dict(optimizer=dict(lr=2e-4))
train_dataloader = dict(source=dict(sampler=dict(type="RareClassSampler")))
train_cfg = dict(stage1=dict(iters=10000, batch_size=4), stage2=dict(iters=20000, batch_size=4))

# The size for a GPU. Not tuned.
_base_ = [
    "../_base_/models/dinov2-s_mlp.py",
    "../_base_/datasets/amazon-to-webcam.py",
    "../_base_/schedules/adamw_frozen.py",
    "../_base_/default_runtime.py",
]
model = dict(
    pretrained="facebook/dinov2-base",
    backbone=dict(width=768, trained_blocks=4, adapter_rank=16, cache_mb=0),
)
optim_wrapper = dict(optimizer=dict(lr=2e-4))
train_cfg = dict(stage1=dict(iters=1000), stage2=dict(iters=2000))

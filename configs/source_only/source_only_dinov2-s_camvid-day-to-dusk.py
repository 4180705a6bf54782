_base_ = [
    "../_base_/models/dinov2-s_detail.py",
    "../_base_/datasets/camvid-day-to-dusk_476px.py",
    "../_base_/schedules/adamw_frozen.py",
    "../_base_/default_runtime.py",
]
supervised = dict(iou_weight=1, coarse=True)
train_cfg = dict(
    stage1=dict(method=supervised, iters=800, batch_size=4, lr_mult=2),
    stage2=dict(method=supervised, iters=200, batch_size=4),
)

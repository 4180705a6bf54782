# A stronger recipe for all methods alike, tuned on this pair with seed 10 and day/train's labels.
_base_ = "source_only_r18_idda-to-camvid.py"
# The heads' wide rates see mostly padding in a crop, so scoring uses windows of the crops' size.
model = dict(test_cfg=dict(mode="slide", crop_size=(128, 192), stride=(112, 128)))
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=5e-5, weight_decay=0.01),
    parts=dict(heads=dict(lr_mult=1)),
)
train_cfg = dict(
    stage1=dict(iters=1200, schedule=dict(warmup=0.05)),
    stage2=dict(iters=1200, schedule=dict(warmup=0.05, stop_at=1.0)),
)

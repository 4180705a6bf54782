# Sized for two CPU cores, and tuned on the reduced Office-31, amazon→webcam.
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=2e-4, weight_decay=0.01),
    parts=dict(
        backbone=dict(paramwise_cfg=dict(custom_keys=dict(bottleneck=dict(lr_mult=5)))),
        heads=dict(lr_mult=5),
    ),
)
supervised = dict(type="SourceOnly", source_weight=0.5)
train_cfg = dict(
    type="StagedLoop",
    stage1=dict(method=supervised, iters=80, batch_size=32),
    stage2=dict(method=supervised, iters=150, batch_size=32, schedule=dict(type="Poly")),
)

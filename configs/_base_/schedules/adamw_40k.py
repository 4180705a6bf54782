# DAFormer's. It adapts from the first iteration, so there is no source-only stage before.
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=6e-5, betas=(0.9, 0.999), weight_decay=0.01),
    paramwise_cfg=dict(norm_decay_mult=0),
    parts=dict(heads=dict(lr_mult=10)),
)
supervised = dict(type="SourceOnly", source_weight=0.5)
train_cfg = dict(
    type="StagedLoop",
    stage1=dict(method=supervised, iters=0, batch_size=2),
    stage2=dict(
        method=supervised,
        iters=40000,
        batch_size=2,
        schedule=dict(type="Poly", power=1, warmup=1500 / 40000),
    ),
)

# Sized for two CPU cores, and tuned on CamVid day→dusk.
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0.01),
    parts=dict(heads=dict(lr_mult=5)),
)
train_cfg = dict(
    type="StagedLoop",
    stage1=dict(
        method=dict(type="SourceOnly"),
        iters=400,
        batch_size=4,
        lr_mult=2,
        schedule=dict(type="Poly", power=0.9),
    ),
    stage2=dict(
        method=dict(type="SourceOnly"),
        iters=120,
        batch_size=4,
        schedule=dict(type="Poly", power=0.9),
    ),
)

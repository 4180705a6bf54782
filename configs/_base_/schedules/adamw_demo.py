optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.01))
train_cfg = dict(
    type="StagedLoop",
    stage1=dict(
        method=dict(type="SourceOnly"),
        iters=300,
        batch_size=4,
        lr_mult=3,
        schedule=dict(type="Poly", power=0.9),
    ),
    stage2=dict(
        method=dict(type="SourceOnly"),
        iters=200,
        batch_size=4,
        schedule=dict(type="Poly", power=0.9),
    ),
)

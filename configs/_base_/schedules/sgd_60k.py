# The schedule of BCDM's released code. Its stages stop at 20,000 of 31,250 and 40,000 of 62,500.
optim_wrapper = dict(
    optimizer=dict(type="SGD", lr=2.5e-4, momentum=0.9, weight_decay=5e-4),
    parts=dict(heads=dict(lr_mult=10)),
)
train_cfg = dict(
    type="StagedLoop",
    val_interval=4000,
    stage1=dict(
        method=dict(type="SourceOnly"),
        iters=20000,
        batch_size=8,
        lr_mult=2,
        schedule=dict(type="Poly", power=0.9, stop_at=0.64),
    ),
    stage2=dict(
        method=dict(type="SourceOnly", temperature=1.8),
        iters=40000,
        batch_size=4,
        schedule=dict(type="Poly", power=0.9, stop_at=0.64),
        source_augment=[
            dict(type="ColorJitter", brightness=0.5, contrast=0.5, saturation=0.5, hue=0.2)
        ],
    ),
)

# The classification schedule of BCDM's paper, which gives no length. It has no first stage.
# The source's loss is summed over two heads, so a rival that has one head doubles its weight.
optim_wrapper = dict(
    optimizer=dict(type="SGD", lr=3e-4, momentum=0.9, weight_decay=5e-4),
    parts=dict(
        backbone=dict(paramwise_cfg=dict(custom_keys=dict(bottleneck=dict(lr_mult=10)))),
        heads=dict(lr_mult=10),
    ),
)
train_cfg = dict(
    type="StagedLoop",
    stage1=dict(method=dict(type="SourceOnly"), iters=0, batch_size=32),
    stage2=dict(
        method=dict(type="SourceOnly"),
        iters=10000,
        batch_size=32,
        schedule=dict(type="InverseDecay", gamma=10),
    ),
)

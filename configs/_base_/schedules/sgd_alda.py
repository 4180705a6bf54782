# ALDA's released code, whose learning rate falls as (1 + t/1000)^−0.75. It has no first stage.
optim_wrapper = dict(
    optimizer=dict(type="SGD", lr=1e-3, momentum=0.9, nesterov=True, weight_decay=1e-3),
    parts=dict(
        backbone=dict(paramwise_cfg=dict(custom_keys=dict(bottleneck=dict(lr_mult=10)))),
        heads=dict(lr_mult=10),
    ),
)
train_cfg = dict(
    type="StagedLoop",
    stage1=dict(method=dict(type="SourceOnly"), iters=0, batch_size=36),
    stage2=dict(
        method=dict(type="SourceOnly"),
        iters=20000,
        batch_size=36,
        schedule=dict(type="InverseDecay", gamma=20),
    ),
)
pair_options = {
    "amazon-to-dslr": {"optim_wrapper.optimizer.lr": 3e-4},
    "dslr-to-webcam": {"optim_wrapper.optimizer.lr": 3e-4},
}

# For new layers on a frozen backbone.
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05))
supervised = dict(type="SourceOnly", source_weight=0.5)
decay = dict(type="Poly", power=1, warmup=0.05)
train_cfg = dict(
    type="StagedLoop",
    stage1=dict(method=supervised, iters=200, batch_size=64, schedule=decay),
    stage2=dict(method=supervised, iters=300, batch_size=64, schedule=decay),
)

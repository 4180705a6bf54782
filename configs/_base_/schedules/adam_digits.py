# Sized for one CPU thread, and tuned on USPS→MNIST and MNIST→USPS.
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-3, weight_decay=5e-4))
supervised = dict(type="SourceOnly", source_weight=0.5)
train_cfg = dict(
    type="StagedLoop",
    stage1=dict(method=supervised, iters=1000, batch_size=64),
    stage2=dict(method=supervised, iters=9000, batch_size=64, schedule=dict(type="Poly")),
)

# For new layers on a backbone whose last blocks are tuned, at a far lower learning rate.
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=3e-3, betas=(0.9, 0.99), weight_decay=0.01),
    clip_grad=dict(max_norm=2),
    parts=dict(backbone=dict(paramwise_cfg=dict(custom_keys={"blocks.": dict(lr_mult=0.014)}))),
)
supervised = dict(type="SourceOnly", source_weight=0.5, iou_weight=2, coarse=True, alternating=True)
shared = dict(method=supervised, batch_size=4, varies_looks=True)
train_cfg = dict(
    type="StagedLoop",
    stage1=dict(**shared, iters=240, schedule=dict(type="Poly", warmup=0.08)),
    stage2=dict(**shared, iters=40, lr_mult=0.5, schedule=dict(type="Poly", warmup=0.2)),
)

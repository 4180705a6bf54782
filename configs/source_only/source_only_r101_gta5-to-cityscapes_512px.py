# The baseline of FDA and DACS: one stage of SGD on equal crops.
_base_ = [
    "../_base_/models/deeplabv2_r101.py",
    "../_base_/datasets/gta5-to-cityscapes_512px.py",
    "../_base_/default_runtime.py",
]
optim_wrapper = dict(
    optimizer=dict(type="SGD", lr=2.5e-4, momentum=0.9, weight_decay=5e-4),
    parts=dict(heads=dict(lr_mult=10)),
)
supervised = dict(type="SourceOnly", source_weight=0.5)
train_cfg = dict(
    type="StagedLoop",
    stage1=dict(method=supervised, iters=0, batch_size=2),
    stage2=dict(
        method=supervised, iters=100000, batch_size=2, schedule=dict(type="Poly", stop_at=2 / 3)
    ),
)

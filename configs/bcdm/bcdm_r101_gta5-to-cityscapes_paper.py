# Only what the paper states: see the table in README.md.
_base_ = "bcdm_r101_gta5-to-cityscapes.py"
model = dict(backbone=dict(norm_eval=False, norm_cfg=dict(requires_grad=True)))
train_dataloader = dict(source=dict(sampler=dict(type="ShuffleSampler")))
optim_wrapper = dict(optimizer=dict(nesterov=True, weight_decay=1e-4))
train_cfg = dict(
    stage1=dict(lr_mult=1, method=dict(source_weight=0.5)),
    stage2=dict(source_augment=[], method=dict(source_weight=0.5, temperature=1.0, k=1)),
)

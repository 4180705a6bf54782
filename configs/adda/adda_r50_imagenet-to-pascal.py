# No source loss holds the backbone, so it adapts at a tenth of the baseline's rate.
_base_ = "../source_only/source_only_r50_imagenet-to-pascal_bcdm-recipe.py"
optim_wrapper = dict(parts=dict(discriminator=dict(lr_mult=100)))
train_cfg = dict(
    stage1=dict(iters=3000), stage2=dict(iters=7000, method=dict(type="ADDA"), lr_mult=0.1)
)

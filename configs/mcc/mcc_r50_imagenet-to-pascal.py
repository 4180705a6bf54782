_base_ = "../source_only/source_only_r50_imagenet-to-pascal_bcdm-recipe.py"
train_cfg = dict(stage2=dict(method=dict(type="MCC", weight=2)))

_base_ = "source_only_r50_synthetic-to-real_bcdm-recipe.py"
model = dict(pretrained="timm/resnet101.tv_in1k", backbone=dict(depth=101))

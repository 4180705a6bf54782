_base_ = "../source_only/source_only_r50_synthetic-to-real_bcdm-recipe.py"
train_cfg = dict(stage2=dict(method=dict(type="JAN", weight=2)))

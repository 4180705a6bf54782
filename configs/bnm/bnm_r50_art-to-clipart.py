_base_ = "../source_only/source_only_r50_art-to-clipart_bcdm-recipe.py"
train_cfg = dict(stage2=dict(method=dict(type="BNM", weight=2)))

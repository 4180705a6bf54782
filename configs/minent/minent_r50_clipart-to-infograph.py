_base_ = "../source_only/source_only_r50_clipart-to-infograph_bcdm-recipe.py"
train_cfg = dict(stage2=dict(method=dict(type="MinEnt", weight=2)))

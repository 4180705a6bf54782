_base_ = "../source_only/source_only_r50_synthetic-to-real_bcdm-recipe.py"
train_cfg = dict(stage1=dict(iters=30000), stage2=dict(iters=70002, method=dict(type="CBST")))

_base_ = "../source_only/source_only_r50_amazon-to-webcam_bcdm-recipe.py"
train_cfg = dict(stage1=dict(iters=3000), stage2=dict(iters=7000, method=dict(type="CBST")))

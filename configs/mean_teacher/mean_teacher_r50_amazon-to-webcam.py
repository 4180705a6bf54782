_base_ = "../source_only/source_only_r50_amazon-to-webcam_bcdm-recipe.py"
train_cfg = dict(stage2=dict(method=dict(type="MeanTeacher", weight=6, balance=0.02)))

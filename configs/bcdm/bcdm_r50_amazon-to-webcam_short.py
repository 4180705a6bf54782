_base_ = "../source_only/source_only_r50_amazon-to-webcam_short_bcdm-recipe.py"
train_cfg = dict(
    stage2=dict(method=dict(type="BCDM", alpha=0.32, regulariser="balance", joint=True))
)

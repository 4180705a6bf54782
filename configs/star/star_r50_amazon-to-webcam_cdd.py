_base_ = "star_r50_amazon-to-webcam.py"
train_cfg = dict(stage2=dict(method=dict(discrepancy="cdd", alpha=0.32)))

_base_ = "cdan_r50_amazon-to-webcam.py"
train_cfg = dict(stage2=dict(method=dict(entropy_weights=True)))

_base_ = "../source_only/source_only_r18_amazon-to-webcam.py"
train_cfg = dict(stage2=dict(method=dict(type="TENT")))

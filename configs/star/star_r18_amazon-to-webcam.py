_base_ = "../source_only/source_only_r18_amazon-to-webcam.py"
optim_wrapper = dict(parts=dict(spread=dict(lr_mult=5)))
train_cfg = dict(stage2=dict(method=dict(type="STAR", noise=0.1)))

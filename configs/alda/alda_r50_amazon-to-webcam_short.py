_base_ = "../source_only/source_only_r50_amazon-to-webcam_short.py"
optim_wrapper = dict(parts=dict(discriminator=dict(lr_mult=10)))
train_cfg = dict(stage2=dict(method=dict(type="ALDA", threshold=0.9)))

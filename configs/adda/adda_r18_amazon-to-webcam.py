# No source loss holds the backbone, so it adapts at a tenth of the baseline's rate.
_base_ = "../source_only/source_only_r18_amazon-to-webcam.py"
optim_wrapper = dict(parts=dict(discriminator=dict(lr_mult=50)))
train_cfg = dict(stage2=dict(method=dict(type="ADDA"), lr_mult=0.1))

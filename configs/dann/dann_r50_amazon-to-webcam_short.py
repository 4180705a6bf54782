_base_ = "../source_only/source_only_r50_amazon-to-webcam_short_bcdm-recipe.py"
optim_wrapper = dict(parts=dict(discriminator=dict(lr_mult=10)))
# A tenth of the schedule has a tenth of its ramp.
train_cfg = dict(stage2=dict(method=dict(type="DANN", weight=2, ramp=1)))

_base_ = "../source_only/source_only_r50_amazon-to-webcam_short.py"
optim_wrapper = dict(parts=dict(discriminator=dict(lr_mult=10)))
# With the whole schedule's ramp of 10, λ nears 1 before the source is learnt, and its loss stalls.
train_cfg = dict(stage2=dict(method=dict(type="ALDA", threshold=0.9, ramp=1)))

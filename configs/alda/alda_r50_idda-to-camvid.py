# The pixel-wise form is mmuda's extension. These values are untuned.
_base_ = "../source_only/source_only_r50_idda-to-camvid.py"
optim_wrapper = dict(parts=dict(discriminator=dict(optimizer=dict(type="Adam", lr=1e-4))))
train_cfg = dict(
    stage2=dict(method=dict(type="ALDA", hidden=256, reversal=0.01, adversarial_mean="half"))
)

_base_ = "../source_only/source_only_lenet_usps-to-mnist_full.py"
optim_wrapper = dict(parts=dict(discriminator=dict(constant_lr=True)))
train_cfg = dict(
    stage2=dict(
        method=dict(type="ALDA", threshold=0.6, hidden=500, ramp=48 * 937 / 2000, ramp_target=False)
    )
)

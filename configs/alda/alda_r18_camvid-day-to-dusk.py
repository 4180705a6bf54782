# The pixel-wise form is mmuda's extension. These values were tuned on this pair.
_base_ = "../source_only/source_only_r18_camvid-day-to-dusk.py"
optim_wrapper = dict(parts=dict(discriminator=dict(optimizer=dict(type="Adam", lr=1e-3))))
train_cfg = dict(
    stage2=dict(
        method=dict(
            type="ALDA",
            hidden=256,
            adversarial_mean="half",
            reversal=0.1,
            target_weight=2,
            class_thresholds=True,
            class_weight_power=0.8,
        )
    )
)

# Tuned on this pair, with seed 10 and day/train's labels.
_base_ = "../source_only/source_only_r18_idda-to-camvid_adamw.py"
optim_wrapper = dict(parts=dict(discriminator=dict(optimizer=dict(type="Adam", lr=1e-3))))
train_cfg = dict(
    stage2=dict(
        method=dict(
            type="ALDA",
            hidden=256,
            adversarial_mean="half",
            reversal=0.5,
            target_weight=2,
            class_thresholds=True,
            class_weight_power=1.0,
        )
    )
)

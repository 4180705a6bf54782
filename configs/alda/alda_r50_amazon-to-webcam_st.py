# Self-training: cross-entropy on the kept pseudo-labels, and no discriminator.
_base_ = "../source_only/source_only_r50_amazon-to-webcam.py"
train_cfg = dict(
    stage2=dict(
        method=dict(type="ALDA", adversary=None, target_loss="self_training", target_weight=1)
    )
)

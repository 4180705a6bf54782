# Self-training beside a discriminator of domains.
_base_ = "alda_r50_amazon-to-webcam.py"
train_cfg = dict(
    stage2=dict(method=dict(adversary="domain", target_loss="self_training", target_weight=1))
)

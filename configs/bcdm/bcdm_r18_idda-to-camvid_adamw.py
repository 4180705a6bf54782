# Tuned on this pair, with seed 10 and day/train's labels.
_base_ = "../source_only/source_only_r18_idda-to-camvid_adamw.py"
train_cfg = dict(
    stage2=dict(method=dict(type="BCDM", alpha=0.1, beta=0, k=1, class_weight_power=0.8))
)

# Cross-entropy as the base loss of L_T.
_base_ = "alda_r50_amazon-to-webcam.py"
train_cfg = dict(stage2=dict(method=dict(target_loss="cross_entropy")))

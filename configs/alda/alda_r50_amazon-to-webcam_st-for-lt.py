# Self-training's loss in the place of L_T.
_base_ = "alda_r50_amazon-to-webcam.py"
train_cfg = dict(stage2=dict(method=dict(target_loss="self_training", target_weight=1)))

# Without L_T: no classification loss on the target.
_base_ = "alda_r50_amazon-to-webcam.py"
train_cfg = dict(stage2=dict(method=dict(target_weight=0)))

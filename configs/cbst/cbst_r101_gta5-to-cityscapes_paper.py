# The authors' rate for self-training. Their scale jitter and mining of rare classes are left out.
_base_ = "cbst_r101_gta5-to-cityscapes.py"
train_cfg = dict(stage2=dict(lr_mult=0.2))

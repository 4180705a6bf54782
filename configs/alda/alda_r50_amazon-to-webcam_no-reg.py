# Without L_reg: the discriminator minimises L_adv alone.
_base_ = "alda_r50_amazon-to-webcam.py"
train_cfg = dict(stage2=dict(method=dict(reg_weight=0)))

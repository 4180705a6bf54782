# As the released code behaves on four GPUs: step C never steps, and the heads start equal.
_base_ = "bcdm_r101_gta5-to-cityscapes.py"
train_cfg = dict(stage2=dict(method=dict(k=0, copy_first_head=True)))

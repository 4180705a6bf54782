# The paper builds its segmentor on CLAN.
_base_ = "../clan/clan_r101_gta5-to-cityscapes_paper.py"
optim_wrapper = dict(parts=dict(spread=dict(lr_mult=10)))
train_cfg = dict(stage2=dict(method=dict(type="STAROnCLAN")))

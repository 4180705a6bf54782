_base_ = "../source_only/source_only_r101_gta5-to-cityscapes.py"
adam = dict(type="Adam", lr=1e-4, betas=(0.9, 0.99))
optim_wrapper = dict(parts=dict(discriminator=dict(optimizer=adam)))
train_cfg = dict(stage2=dict(method=dict(type="AdvEnt")))

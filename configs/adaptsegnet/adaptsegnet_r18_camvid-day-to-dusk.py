_base_ = "../source_only/source_only_r18_camvid-day-to-dusk.py"
adam = dict(type="Adam", lr=1e-4, betas=(0.9, 0.99))
optim_wrapper = dict(parts=dict(discriminator=dict(optimizer=adam)))
train_cfg = dict(stage2=dict(method=dict(type="AdaptSegNet")))

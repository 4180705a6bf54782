_base_ = "../source_only/source_only_r50_amazon-to-webcam_bcdm-recipe.py"
model = dict(backbone=dict(out_indices=(0, 1, 2, 3)))
shares = dict(optimizer=dict(type="SGD", lr=3e-3, momentum=0.9))
optim_wrapper = dict(parts=dict(discriminator=dict(lr_mult=10), shares=shares))
train_cfg = dict(stage2=dict(method=dict(type="ICAN", weight=2)))

# For one CPU core: the first 1,000 iterations of BCDM's schedule, in 320 steps of half the batch.
_base_ = "source_only_r50_amazon-to-webcam_bcdm-recipe.py"
train_cfg = dict(val_interval=80, stage2=dict(iters=320, batch_size=16, schedule=dict(gamma=1)))
default_hooks = dict(logger=dict(interval=10), checkpoint=dict(interval=40))
train_dataloader = val_dataloader = test_dataloader = dict(num_workers=0)

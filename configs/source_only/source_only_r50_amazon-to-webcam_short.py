# For one CPU core: the first 2,000 iterations of ALDA's schedule, in 400 steps of half the batch.
_base_ = "source_only_r50_amazon-to-webcam.py"
train_cfg = dict(val_interval=100, stage2=dict(iters=400, batch_size=18, schedule=dict(gamma=2)))
default_hooks = dict(logger=dict(interval=25), checkpoint=dict(interval=50))
train_dataloader = dict(num_workers=0)

centre = [  # Ten crops would take as long as a tenth of the training.
    *_base_.val_dataloader.dataset.pipeline[:2],
    dict(type="CenterCrop", crop_size=224),
    dict(type="LoadLabel"),
    dict(type="PackImage"),
]
val_dataloader = test_dataloader = dict(num_workers=0, dataset=dict(pipeline=centre))

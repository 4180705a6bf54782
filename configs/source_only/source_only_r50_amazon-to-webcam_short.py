# As much of ALDA's recipe as one CPU core runs in hours. Half the batch gives twice the steps, and
# the learning rate falls by iteration as it does in the whole schedule.
_base_ = "source_only_r50_amazon-to-webcam.py"
train_cfg = dict(val_interval=125, stage2=dict(iters=500, batch_size=18, schedule=dict(gamma=0.5)))
default_hooks = dict(logger=dict(interval=25), checkpoint=dict(interval=50))
train_dataloader = dict(num_workers=0)

centre = [  # Ten crops would take as long as a tenth of the training.
    *_base_.val_dataloader.dataset.pipeline[:2],
    dict(type="CenterCrop", crop_size=224),
    dict(type="LoadLabel"),
    dict(type="PackImage"),
]
val_dataloader = test_dataloader = dict(num_workers=0, dataset=dict(pipeline=centre))

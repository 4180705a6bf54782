# BCDM's pipelines: random crops, and the centre to test.
_base_ = "amazon-to-webcam.py"
crop = dict(type="RandomCrop", crop_size=224)
_base_.train_dataloader.source.dataset.pipeline[2] = crop
_base_.train_dataloader.target.dataset.pipeline[2] = crop

centre = [
    dict(type="LoadImage"),
    dict(type="Resize", scale=(256, 256), backend="pillow"),
    dict(type="CenterCrop", crop_size=224),
    dict(type="LoadLabel"),
    dict(type="PackImage"),
]
val_dataloader = test_dataloader = dict(batch_size=32, dataset=dict(pipeline=centre))

# Half the usual size, for a CPU's sake.
_base_ = "amazon-to-webcam.py"


def pipeline(*steps):
    return [dict(type="LoadImage"), dict(type="Resize", scale=(128, 128), backend="pillow"), *steps]


augment = [
    dict(type="RandomResizedCrop", size=112, area=(0.5, 1)),
    dict(type="RandomFlip", prob=0.5),
]
label, pack = dict(type="LoadLabel"), dict(type="PackImage")
train_dataloader = dict(
    num_workers=0,
    source=dict(dataset=dict(pipeline=pipeline(*augment, label, pack))),
    target=dict(dataset=dict(pipeline=pipeline(*augment, pack))),
)
val_dataloader = test_dataloader = dict(
    batch_size=32, num_workers=0, dataset=dict(pipeline=pipeline(label, pack))
)
tta_pipeline = pipeline(label, dict(type="PackImage", ten_crop=112))

# Whole images of 12 × 12 patches. Flips are the only augmentation, so features can be cached.
_base_ = "amazon-to-webcam.py"


def pipeline(*steps):
    resize = dict(type="Resize", scale=(168, 168), interpolation="bicubic", backend="pillow")
    return [dict(type="LoadImage"), resize, *steps]


flip, label, pack = (
    dict(type="RandomFlip", prob=0.5),
    dict(type="LoadLabel"),
    dict(type="PackImage"),
)
train_dataloader = dict(
    num_workers=0,
    source=dict(dataset=dict(pipeline=pipeline(flip, label, pack))),
    target=dict(dataset=dict(pipeline=pipeline(flip, pack))),
)
val_dataloader = test_dataloader = dict(
    batch_size=32, num_workers=0, dataset=dict(pipeline=pipeline(label, pack))
)
tta_pipeline = pipeline(label, dict(type="PackImage", ten_crop=154))

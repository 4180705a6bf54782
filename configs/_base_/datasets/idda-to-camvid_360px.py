# The images at their stored size, in crops that the heads' widest rate fits into.
_base_ = "idda-to-camvid.py"

load, mask, pack = dict(type="LoadImage"), dict(type="LoadMask"), dict(type="PackSegInputs")
augment = [dict(type="RandomCrop", crop_size=(256, 384)), dict(type="RandomFlip", prob=0.5)]
train_dataloader = dict(
    num_workers=4,
    source=dict(dataset=dict(pipeline=[load, mask, *augment, pack])),
    target=dict(dataset=dict(pipeline=[load, *augment, pack])),
)
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[load, mask, pack]))
_base_.tta_pipeline[1].transforms[0] = [
    dict(type="Resize", scale=scale, interpolation="bicubic", backend="pillow")
    for scale in ((360, 270), (480, 360), (600, 450))
]

# Whole images of 34 × 26 patches. Flips are the only augmentation, so features can be cached.
_base_ = "camvid-day-to-dusk.py"


def resize(width=476, height=364):
    return dict(type="Resize", scale=(width, height), interpolation="bicubic", backend="pillow")


load, mask, pack = dict(type="LoadImage"), dict(type="LoadMask"), dict(type="PackSegInputs")
flip = dict(type="RandomFlip", prob=0.5)
train_dataloader = dict(
    source=dict(dataset=dict(pipeline=[load, mask, resize(), flip, pack])),
    target=dict(dataset=dict(pipeline=[load, resize(), flip, pack])),
)
larger = resize(644, 490)  # smaller patches find thin objects, and need no training at that size
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[load, larger, mask, pack]))
_base_.tta_pipeline[1].transforms[0] = [resize(), resize(560, 420), larger]

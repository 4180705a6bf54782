# Both domains are shrunk to 240 rows, and scored as day→dusk is.
_base_ = "camvid-day-to-dusk.py"


def pipeline(width, *load):
    return [
        dict(type="LoadImage"),
        *load,
        dict(type="Resize", scale=(width, 240), interpolation="bicubic", backend="pillow"),
        dict(type="RandomCrop", crop_size=(128, 192)),  # height, width
        dict(type="RandomFlip", prob=0.5),
        dict(type="PackSegInputs"),
    ]


simulated = dict(type="IDDA", split="train", pipeline=pipeline(427, dict(type="LoadMask")))
train_dataloader = dict(
    source=dict(dataset=dict(_delete_=True, **simulated)),
    target=dict(dataset=dict(domain="day", pipeline=pipeline(320))),
)
val_dataloader = test_dataloader = dict(dataset=dict(domain="day"))

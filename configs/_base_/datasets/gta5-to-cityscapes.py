def resize(width, height):
    # Pillow's bicubic filter is antialiased; OpenCV's is not.
    return dict(type="Resize", scale=(width, height), interpolation="bicubic", backend="pillow")


train_dataloader = dict(
    num_workers=4,  # for each domain
    source=dict(
        dataset=dict(
            type="GTA5",
            split="train",
            pipeline=[
                dict(type="LoadImage"),
                dict(type="LoadMask"),
                resize(1280, 720),
                dict(type="PackSegInputs"),
            ],
        ),
        sampler=dict(type="ClassBalancedSampler"),
    ),
    target=dict(
        dataset=dict(
            type="Cityscapes",
            split="train",
            pipeline=[dict(type="LoadImage"), resize(1024, 512), dict(type="PackSegInputs")],
        ),
        sampler=dict(type="ShuffleSampler"),
    ),
)

val_dataloader = test_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="Cityscapes",
        split="val",
        pipeline=[
            dict(type="LoadImage"),
            resize(1024, 512),
            dict(type="LoadMask"),  # after resizing: labels are scored at their own size
            dict(type="PackSegInputs"),
        ],
    ),
)
val_evaluator = test_evaluator = dict(type="MeanIoU")

tta_pipeline = [
    dict(type="LoadImage"),
    dict(
        type="TestTimeAug",
        transforms=[
            [resize(768, 384), resize(1024, 512), resize(1280, 640)],
            [dict(type="RandomFlip", prob=0.0), dict(type="RandomFlip", prob=1.0)],
            [dict(type="LoadMask")],
            [dict(type="PackSegInputs")],
        ],
    ),
]

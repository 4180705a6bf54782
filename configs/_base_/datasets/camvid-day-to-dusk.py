def resize(width, height):
    return dict(type="Resize", scale=(width, height), interpolation="bicubic", backend="pillow")


def training_set(domain, *load):
    pipeline = [
        *load,
        resize(320, 240),
        dict(type="RandomCrop", crop_size=(160, 240)),  # height, width
        dict(type="RandomFlip", prob=0.5),
        dict(type="PackSegInputs"),
    ]
    return dict(type="CamVid", domain=domain, split="train", pipeline=pipeline)


train_dataloader = dict(
    num_workers=0,  # on a CPU, workers would only take cores from the network
    source=dict(
        dataset=training_set("day", dict(type="LoadImage"), dict(type="LoadMask")),
        sampler=dict(type="ClassBalancedSampler"),
    ),
    target=dict(
        dataset=training_set("dusk", dict(type="LoadImage")), sampler=dict(type="ShuffleSampler")
    ),
)

val_dataloader = test_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="CamVid",
        domain="dusk",
        split="val",
        pipeline=[
            dict(type="LoadImage"),
            resize(320, 240),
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
            [resize(240, 180), resize(320, 240), resize(400, 300)],
            [dict(type="RandomFlip", prob=0.0), dict(type="RandomFlip", prob=1.0)],
            [dict(type="LoadMask")],
            [dict(type="PackSegInputs")],
        ],
    ),
]

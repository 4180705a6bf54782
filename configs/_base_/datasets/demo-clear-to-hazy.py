# `mmuda demo` draws these scenes under <out>/data.
def scenes(domain, split, *steps):
    pipeline = [dict(type="LoadImage"), *steps, dict(type="PackSegInputs")]
    return dict(type="DemoStreets", domain=domain, split=split, pipeline=pipeline)


train_dataloader = dict(
    num_workers=0,
    source=dict(
        dataset=scenes("clear", "train", dict(type="LoadMask"), dict(type="RandomFlip", prob=0.5)),
        sampler=dict(type="ShuffleSampler"),
    ),
    target=dict(
        dataset=scenes("hazy", "train", dict(type="RandomFlip", prob=0.5)),
        sampler=dict(type="ShuffleSampler"),
    ),
)
val_dataloader = test_dataloader = dict(
    batch_size=8,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=scenes("hazy", "val", dict(type="LoadMask")),
)
val_evaluator = test_evaluator = dict(type="MeanIoU")

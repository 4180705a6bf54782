# ALDA's pipelines: random resized crops, and ten crops to test.
def office(domain, split, *steps):
    resize = dict(type="Resize", scale=(256, 256), backend="pillow")
    return dict(
        type="Office31",
        domain=domain,
        split=split,
        pipeline=[dict(type="LoadImage"), resize, *steps],
    )


def training_set(domain, *label):
    crop, flip = dict(type="RandomResizedCrop", size=224), dict(type="RandomFlip", prob=0.5)
    return office(domain, "train", crop, flip, *label, dict(type="PackImage"))


train_dataloader = dict(
    num_workers=4,  # for each domain
    source=dict(
        dataset=training_set("amazon", dict(type="LoadLabel")), sampler=dict(type="ShuffleSampler")
    ),
    target=dict(dataset=training_set("webcam"), sampler=dict(type="ShuffleSampler")),
)
val_dataloader = test_dataloader = dict(
    batch_size=8,
    num_workers=4,
    sampler=dict(type="DefaultSampler", shuffle=False),
    collate_fn=dict(type="default_collate"),
    dataset=office("webcam", "test", dict(type="LoadLabel"), dict(type="PackImage", ten_crop=224)),
)
val_evaluator = test_evaluator = dict(type="ClassAccuracy")
tta_pipeline = test_dataloader["dataset"]["pipeline"]

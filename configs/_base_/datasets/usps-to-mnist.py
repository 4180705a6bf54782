def digits(domain, split, *steps):
    return dict(
        type="Digits", domain=domain, split=split, pipeline=[*steps, dict(type="PackImage")]
    )


train_dataloader = dict(
    num_workers=0,
    source=dict(
        dataset=digits("usps", "train", dict(type="LoadLabel")), sampler=dict(type="ShuffleSampler")
    ),
    target=dict(dataset=digits("mnist", "train"), sampler=dict(type="ShuffleSampler")),
)
val_dataloader = test_dataloader = dict(
    batch_size=256,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    collate_fn=dict(type="default_collate"),
    dataset=digits("mnist", "test", dict(type="LoadLabel")),
)
val_evaluator = test_evaluator = dict(type="ClassAccuracy")

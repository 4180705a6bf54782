# Two heads, so that ALDA, BCDM and their baseline have one network.
model = dict(
    type="Classifier",
    channels_last=True,
    data_preprocessor=dict(type="ImageNormaliser", mean=[127.5], std=[127.5]),
    backbone=dict(type="LeNet"),
    head=dict(type="MLP"),
    num_heads=2,
    num_classes=10,
)

# Frozen, so that a CPU computes each view's features once.
model = dict(
    type="Classifier",
    pretrained="facebook/dinov2-small",
    data_preprocessor=dict(
        type="ImageNormaliser", mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    ),
    backbone=dict(type="DINOv2", pooled=True, cache_mb=1024),
    bottleneck=dict(type="MLP", hidden=[256], out_channels=256),
    head=dict(type="MLP"),
    num_heads=2,
    num_classes=31,
)

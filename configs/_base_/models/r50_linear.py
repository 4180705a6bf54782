# ALDA's classifier: a bottleneck of 512 and one linear head.
xavier = dict(type="Xavier", layer="Linear", distribution="normal")
model = dict(
    type="Classifier",
    pretrained="timm/resnet50.tv_in1k",
    channels_last=True,
    data_preprocessor=dict(
        type="ImageNormaliser", mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    ),
    backbone=dict(type="ResNet", depth=50, out_indices=(3,)),
    bottleneck=dict(type="MLP", out_channels=512, init_cfg=xavier),
    head=dict(type="MLP", init_cfg=xavier),
    num_heads=1,
    num_classes=31,
)

# For tiles at native resolution, and for images of many bands. Every layer trains.
model = dict(
    type="BiDecoderSegmentor",
    pretrained="timm/resnet18.a1_in1k",
    channels_last=True,
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size_divisor=1,
    ),
    backbone=dict(
        type="ResNet",
        depth=18,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(0, 1, 2),
        norm_eval=True,
        with_image=True,
    ),
    neck=dict(type="UNetNeck", in_channels=[3, 64, 128, 256], channels=[16, 32, 64, 64]),
    decode_head=dict(
        type="FCNHead",
        in_channels=16,
        channels=16,
        num_convs=0,
        concat_input=False,
        dropout_ratio=0,
        num_classes=2,
        align_corners=False,
    ),
)

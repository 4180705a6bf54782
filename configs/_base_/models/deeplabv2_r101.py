# DeepLabv2 at output stride 8, with two heads and frozen BN.
model = dict(
    type="BiDecoderSegmentor",
    pretrained="timm/resnet101.tv_in1k",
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
        depth=101,
        strides=(1, 2, 1, 1),
        dilations=(1, 1, 2, 4),
        contract_dilation=True,
        out_indices=(3,),
        norm_cfg=dict(type="BN", requires_grad=False),
        norm_eval=True,
    ),
    decode_head=dict(
        type="DeepLabV2Head",
        in_channels=2048,
        dilations=(6, 12, 18, 24),
        num_classes=19,
        align_corners=True,
    ),
)

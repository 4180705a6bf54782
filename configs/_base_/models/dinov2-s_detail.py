# Frozen, so that a CPU computes each view's features once. The neck does the learning.
model = dict(
    type="BiDecoderSegmentor",
    pretrained="facebook/dinov2-small",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size_divisor=1,
    ),
    backbone=dict(type="DINOv2", cache_mb=2048),
    neck=dict(type="DetailNeck", in_channels=384, out_channels=24),
    decode_head=dict(
        type="FCNHead",
        in_channels=24,
        channels=24,
        num_convs=0,
        concat_input=False,
        dropout_ratio=0,
        num_classes=11,
        align_corners=False,
    ),
)

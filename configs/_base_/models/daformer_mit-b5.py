weights = "https://download.openmmlab.com/mmsegmentation/v0.5/pretrain/segformer"
model = dict(
    type="BiDecoderSegmentor",
    pretrained=f"{weights}/mit_b5_20220624-658746d9.pth",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size_divisor=1,
    ),
    backbone=dict(
        type="MixVisionTransformer",
        embed_dims=64,
        num_layers=[3, 6, 40, 3],
        num_heads=[1, 2, 5, 8],
        drop_path_rate=0.1,
    ),
    decode_head=dict(
        type="DAFormerHead",
        in_channels=[64, 128, 320, 512],
        in_index=[0, 1, 2, 3],
        num_classes=19,
        align_corners=False,
    ),
)

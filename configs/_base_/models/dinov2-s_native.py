# DINOv2 with its last four blocks tuned, joined with a small U-Net at the image's resolution.
_base_ = "dinov2-s_detail.py"
model = dict(
    backbone=dict(
        stride=16, trained_blocks=4, out_blocks=(-7, -4, -1), cache_mb=1024, caches_training=False
    ),
    neck=dict(
        _delete_=True,
        type="NativeNeck",
        in_channels=3 * 384,
        hidden=96,
        out_channels=16,
        patch_dropout=0.1,
        groups=4,
        perturbs=False,
    ),
    decode_head=dict(
        in_channels=16,
        channels=16,
        num_classes=2,
        # With mmsegmentation's far smaller start, thin objects take much longer to learn.
        init_cfg=dict(type="Normal", std=0.3, override=dict(name="conv_seg")),
    ),
)

# Frozen DINOv2 on patches of 16 pixels, joined with a small U-Net at the image's resolution.
_base_ = "dinov2-s_detail.py"
model = dict(
    backbone=dict(stride=16),
    neck=dict(_delete_=True, type="NativeNeck", in_channels=384, out_channels=16),
    decode_head=dict(in_channels=16, channels=16, num_classes=2),
)

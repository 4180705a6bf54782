_base_ = "dinov2-s_detail.py"
model = dict(
    pretrained="facebook/dinov2-base",
    backbone=dict(width=768, trained_blocks=12, adapter_rank=16, cache_mb=0),
    neck=dict(in_channels=768, hidden=256, out_channels=64),
    decode_head=dict(in_channels=64, channels=64, num_classes=19),
)

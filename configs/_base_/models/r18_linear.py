# Sized for a CPU. Two heads, so that ALDA, BCDM and their baseline have one network.
_base_ = "r50_linear.py"
model = dict(
    pretrained="timm/resnet18.a1_in1k",
    backbone=dict(depth=18, frozen_stages=2),
    bottleneck=dict(out_channels=256),
    num_heads=2,
)

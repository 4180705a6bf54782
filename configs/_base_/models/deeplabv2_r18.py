_base_ = "deeplabv2_r101.py"
model = dict(
    pretrained="timm/resnet18.a1_in1k", backbone=dict(depth=18), decode_head=dict(in_channels=512)
)

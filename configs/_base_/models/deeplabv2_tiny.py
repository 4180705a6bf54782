# The demo's network: two narrow ResNet stages from random weights.
_base_ = "deeplabv2_r101.py"
model = dict(
    pretrained=None,
    backbone=dict(
        depth=18,
        stem_channels=16,
        base_channels=16,
        num_stages=2,
        strides=(1, 1),
        dilations=(1, 2),
        out_indices=(1,),
    ),
    decode_head=dict(in_channels=32, dilations=(1, 3), num_classes=7),
)

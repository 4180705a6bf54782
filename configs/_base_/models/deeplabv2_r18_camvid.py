# Output stride 16 for a CPU's sake. A crop is then 10 × 15 cells, so the rates shrink too.
_base_ = "deeplabv2_r18.py"
model = dict(
    backbone=dict(strides=(1, 2, 2, 1), dilations=(1, 1, 1, 2)),
    decode_head=dict(dilations=(1, 3, 6, 9), num_classes=11),
)

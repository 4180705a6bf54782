_base_ = "source_only_r50_idda-to-camvid.py"
model = dict(
    pretrained="timm/resnet18.tv_in1k", backbone=dict(depth=18), decode_head=dict(in_channels=512)
)

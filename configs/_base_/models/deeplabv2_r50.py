_base_ = "deeplabv2_r101.py"
model = dict(pretrained="timm/resnet50.tv_in1k", backbone=dict(depth=50))

# For a GPU: the paper's network and batches.
_base_ = "source_only_r50_idda-to-camvid.py"
model = dict(pretrained="timm/resnet101.tv_in1k", backbone=dict(depth=101))
train_dataloader = dict(num_workers=4)
train_cfg = dict(stage1=dict(batch_size=8), stage2=dict(batch_size=4))

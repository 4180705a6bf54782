# Trains on the target's labels: a ceiling to compare with, not an adaptation method.
_base_ = "../source_only/source_only_r101_gta5-to-cityscapes.py"
_base_.train_dataloader.source.dataset.type = "Cityscapes"
_base_.train_dataloader.source.dataset.pipeline[2].scale = (1024, 512)
train_cfg = dict(stage1=dict(method=dict(type="Oracle")), stage2=dict(method=dict(type="Oracle")))

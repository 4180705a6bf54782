# Trains on the target's labels: a ceiling to compare with, not an adaptation method.
_base_ = "../source_only/source_only_r18_idda-to-camvid_adamw.py"
_base_.train_dataloader.source.dataset.pipeline[2].scale = (320, 240)
train_dataloader = dict(source=dict(dataset=dict(type="CamVid", domain="day")))
train_cfg = dict(stage1=dict(method=dict(type="Oracle")), stage2=dict(method=dict(type="Oracle")))

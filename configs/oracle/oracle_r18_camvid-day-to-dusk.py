# Trains on the target's labels: a ceiling to compare with, not an adaptation method.
_base_ = "../source_only/source_only_r18_camvid-day-to-dusk.py"
train_dataloader = dict(source=dict(dataset=dict(domain="dusk")))
train_cfg = dict(stage1=dict(method=dict(type="Oracle")), stage2=dict(method=dict(type="Oracle")))

_base_ = "source_only_r50_amazon-to-webcam.py"
model = dict(num_classes=345)
train_dataloader = dict(
    source=dict(dataset=dict(type="DomainNet", domain="clipart")),
    target=dict(dataset=dict(type="DomainNet", domain="infograph")),
)
val_dataloader = test_dataloader = dict(dataset=dict(type="DomainNet", domain="infograph"))
train_cfg = dict(stage2=dict(iters=75000))

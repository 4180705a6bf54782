_base_ = "source_only_r50_amazon-to-webcam.py"
model = dict(num_classes=12)
train_dataloader = dict(
    source=dict(dataset=dict(type="ImageCLEF", domain="imagenet")),
    target=dict(dataset=dict(type="ImageCLEF", domain="pascal")),
)
val_dataloader = test_dataloader = dict(dataset=dict(type="ImageCLEF", domain="pascal"))

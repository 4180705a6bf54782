_base_ = "source_only_r50_amazon-to-webcam_bcdm-recipe.py"
model = dict(num_classes=65)
train_dataloader = dict(
    source=dict(dataset=dict(type="OfficeHome", domain="art")),
    target=dict(dataset=dict(type="OfficeHome", domain="clipart")),
)
val_dataloader = test_dataloader = dict(dataset=dict(type="OfficeHome", domain="clipart"))

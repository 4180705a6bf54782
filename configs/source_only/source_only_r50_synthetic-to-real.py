_base_ = "source_only_r50_amazon-to-webcam.py"
centre = [dict(type="CenterCrop", crop_size=224), dict(type="LoadLabel"), dict(type="PackImage")]
_base_.val_dataloader.dataset.pipeline[2:] = centre
_base_.test_dataloader.dataset.pipeline[2:] = centre
model = dict(num_classes=12)
train_dataloader = dict(
    source=dict(dataset=dict(type="VisDA2017", domain="synthetic")),
    target=dict(dataset=dict(type="VisDA2017", domain="real")),
)
val_dataloader = test_dataloader = dict(dataset=dict(type="VisDA2017", domain="real"))
val_evaluator = test_evaluator = dict(headline="mean_class_accuracy")

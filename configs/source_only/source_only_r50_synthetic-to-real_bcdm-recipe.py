_base_ = "source_only_r50_amazon-to-webcam_bcdm-recipe.py"
_base_.train_dataloader.source.dataset.pipeline[2] = dict(type="CenterCrop", crop_size=224)
_base_.train_dataloader.target.dataset.pipeline[2] = dict(type="CenterCrop", crop_size=224)
model = dict(num_classes=12, bottleneck=dict(trainable=False))
train_dataloader = dict(
    source=dict(dataset=dict(type="VisDA2017", domain="synthetic")),
    target=dict(dataset=dict(type="VisDA2017", domain="real")),
)
val_dataloader = test_dataloader = dict(dataset=dict(type="VisDA2017", domain="real"))
val_evaluator = test_evaluator = dict(headline="mean_class_accuracy")

# As BCDM's released code: 21 epochs, and a backbone with a constant rate and no momentum.
optim_wrapper = dict(
    optimizer=dict(lr=1e-3),
    parts=dict(
        backbone=dict(
            _delete_=True, optimizer=dict(type="SGD", lr=3e-4, weight_decay=5e-4), constant_lr=True
        ),
        heads=dict(lr_mult=1),
    ),
)
train_cfg = dict(stage2=dict(iters=21 * 4762, schedule=dict(gamma=21)))

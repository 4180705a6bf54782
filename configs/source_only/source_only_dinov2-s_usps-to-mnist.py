_base_ = [
    "../_base_/models/dinov2-s_mlp.py",
    "../_base_/datasets/usps-to-mnist.py",
    "../_base_/schedules/adamw_frozen.py",
    "../_base_/default_runtime.py",
]
model = dict(num_classes=10)
digits = dict(dataset=dict(size=56, colour=True))
train_dataloader = dict(source=digits, target=digits)
val_dataloader = test_dataloader = digits

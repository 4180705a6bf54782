# DAFormer's recipe on the smallest MiT and a short schedule. Not tuned.
_base_ = [
    "../_base_/models/daformer_mit-b5.py",
    "../_base_/datasets/camvid-day-to-dusk.py",
    "../_base_/schedules/adamw_40k.py",
    "../_base_/default_runtime.py",
]
model = dict(
    pretrained=f"{_base_.weights}/mit_b0_20220624-7e0fe6dd.pth",
    backbone=dict(embed_dims=32, num_layers=[2, 2, 2, 2]),
    decode_head=dict(in_channels=[32, 64, 160, 256], channels=64, num_classes=11),
)
train_dataloader = dict(source=dict(sampler=dict(type="RareClassSampler")))
train_cfg = dict(stage2=dict(iters=1000))

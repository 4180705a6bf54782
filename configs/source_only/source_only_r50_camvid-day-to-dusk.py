# The recipe of GTA5→Cityscapes at a size and length that a CPU can run, with ResNet-50.
_base_ = [
    "../_base_/models/deeplabv2_r50.py",
    "../_base_/datasets/camvid-day-to-dusk.py",
    "../_base_/schedules/sgd_60k.py",
    "../_base_/default_runtime.py",
]
model = dict(decode_head=dict(num_classes=11))
train_cfg = dict(stage1=dict(iters=160, batch_size=2), stage2=dict(iters=40, batch_size=2))

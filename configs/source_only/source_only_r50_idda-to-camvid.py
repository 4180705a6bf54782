# The recipe of GTA5→Cityscapes, with smaller crops and batches and a shorter schedule.
_base_ = [
    "../_base_/models/deeplabv2_r50.py",
    "../_base_/datasets/idda-to-camvid.py",
    "../_base_/schedules/sgd_60k.py",
    "../_base_/default_runtime.py",
]
model = dict(decode_head=dict(num_classes=11))
train_cfg = dict(stage1=dict(iters=600, batch_size=2), stage2=dict(iters=200, batch_size=2))

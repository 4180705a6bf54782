# For a GPU: the network and batches of GTA5→Cityscapes, with a fifth of its schedule.
_base_ = [
    "../_base_/models/deeplabv2_r101.py",
    "../_base_/datasets/idda-to-camvid_360px.py",
    "../_base_/schedules/sgd_60k.py",
    "../_base_/default_runtime.py",
]
model = dict(decode_head=dict(num_classes=11))
train_cfg = dict(stage1=dict(iters=4000), stage2=dict(iters=8000))

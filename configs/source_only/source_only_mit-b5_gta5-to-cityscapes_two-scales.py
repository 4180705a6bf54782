# The baseline of HRDA: images of twice the size, in crops of 1024 pixels.
_base_ = "source_only_mit-b5_gta5-to-cityscapes.py"
source, target = (_base_.train_dataloader[role].dataset.pipeline for role in ("source", "target"))
source[2].update(scale=(2560, 1440), keep_ratio=True)
target[1].update(scale=(2048, 1024))
source[3].crop_size = target[2].crop_size = (1024, 1024)
_base_.val_dataloader.dataset.pipeline[1].scale = (2048, 1024)
_base_.test_dataloader.dataset.pipeline[1].scale = (2048, 1024)
del source, target
model = dict(
    type="TwoScaleSegmentor",
    attention_head=dict(_base_.model.decode_head, dilations=()),
    test_cfg=dict(mode="slide", crop_size=(1024, 1024), stride=(512, 512)),
)
train_cfg = dict(stage2=dict(method=dict(type="TwoScaleSourceOnly", source_weight=1)))

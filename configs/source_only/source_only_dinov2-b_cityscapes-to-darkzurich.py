# Both domains at half their size.
_base_ = "source_only_dinov2-b_gta5-to-cityscapes.py"
_base_.train_dataloader.source.dataset.pipeline[2].scale = (1024, 512)
_base_.train_dataloader.target.dataset.pipeline[1].scale = (960, 540)
_base_.val_dataloader.dataset.pipeline[1].scale = (960, 540)
_base_.test_dataloader.dataset.pipeline[1].scale = (960, 540)
train_dataloader = dict(
    source=dict(dataset=dict(type="Cityscapes")), target=dict(dataset=dict(type="DarkZurich"))
)
val_dataloader = test_dataloader = dict(dataset=dict(type="DarkZurich"))

_base_ = "source_only_dinov2-b_cityscapes-to-acdc.py"
night = dict(dataset=dict(type="DarkZurich"))
train_dataloader = dict(target=night)
val_dataloader = test_dataloader = night

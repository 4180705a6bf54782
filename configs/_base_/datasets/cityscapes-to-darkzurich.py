_base_ = "cityscapes-to-acdc.py"
train_dataloader = dict(target=dict(dataset=dict(type="DarkZurich")))
val_dataloader = test_dataloader = dict(dataset=dict(type="DarkZurich"))

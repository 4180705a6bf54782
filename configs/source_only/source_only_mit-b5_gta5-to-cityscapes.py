_base_ = [
    "../_base_/models/daformer_mit-b5.py",
    "../_base_/datasets/gta5-to-cityscapes_512px.py",
    "../_base_/schedules/adamw_40k.py",
    "../_base_/default_runtime.py",
]
train_dataloader = dict(source=dict(sampler=dict(type="RareClassSampler")))

# Equal crops of both domains, as mixing needs.
_base_ = "gta5-to-cityscapes.py"


def crops(pipeline, **crop):
    *load, pack = pipeline
    crop = dict(type="RandomCrop", crop_size=(512, 512), **crop)
    return dict(dataset=dict(pipeline=[*load, crop, dict(type="RandomFlip", prob=0.5), pack]))


train_dataloader = dict(
    source=crops(_base_.train_dataloader.source.dataset.pipeline, cat_max_ratio=0.75),
    target=crops(_base_.train_dataloader.target.dataset.pipeline),
)
train_dataloader["source"]["sampler"] = dict(type="ShuffleSampler")

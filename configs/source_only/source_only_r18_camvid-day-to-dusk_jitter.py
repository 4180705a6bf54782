# The strongest source-only recipe that we know for this network: colour jitter throughout.
_base_ = "source_only_r18_camvid-day-to-dusk.py"
jitter = [dict(type="ColorJitter", brightness=0.5, contrast=0.5, saturation=0.5, hue=0.2)]
train_cfg = dict(stage1=dict(source_augment=jitter), stage2=dict(source_augment=jitter))

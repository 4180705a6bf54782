_base_ = "../source_only/source_only_dinov2-b_cityscapes-to-acdc.py"
addons = dict(
    style=dict(type="SpectrumStyle"),
    mix=dict(type="ClassMix"),
    masked=dict(type="MaskedConsistency"),
)
method = dict(_delete_=True, type="Combined", name="default", host=_base_.supervised, addons=addons)
train_cfg = dict(stage2=dict(method=method, guard=dict(probe=64)))

_base_ = "../source_only/source_only_dinov2-s_camvid-day-to-dusk_poor-camera.py"
addons = dict(style=dict(type="SpectrumStyle"))
method = dict(_delete_=True, type="Combined", name="default", host=_base_.supervised, addons=addons)
train_cfg = dict(stage2=dict(method=method, guard=dict(probe=32)))

_base_ = "../source_only/source_only_dinov2-s_amazon-to-webcam.py"
addons = dict(confusion=dict(type="ClassConfusion"))
method = dict(_delete_=True, type="Combined", name="default", host=_base_.supervised, addons=addons)
train_cfg = dict(stage2=dict(method=method, guard=dict(probe=1024)))

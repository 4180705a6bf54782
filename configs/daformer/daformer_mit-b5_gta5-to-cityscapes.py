_base_ = "../source_only/source_only_mit-b5_gta5-to-cityscapes.py"
things = ["traffic light", "traffic sign", "person", "rider", "car"]
things += ["truck", "bus", "train", "motorcycle", "bicycle"]
train_cfg = dict(
    stage2=dict(
        method=dict(
            _delete_=True,
            type="Combined",
            name="daformer",
            host=_base_.supervised,
            teacher=dict(decay=0.999, margins=(15 / 512, 120 / 512)),
            addons=dict(
                mix=dict(type="ClassMix"), distance=dict(type="FeatureDistance", classes=things)
            ),
        )
    )
)

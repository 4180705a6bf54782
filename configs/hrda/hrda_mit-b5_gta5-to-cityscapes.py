_base_ = "../source_only/source_only_mit-b5_gta5-to-cityscapes_two-scales.py"
things = ["traffic light", "traffic sign", "person", "rider", "car"]
things += ["truck", "bus", "train", "motorcycle", "bicycle"]
train_cfg = dict(
    stage2=dict(
        method=dict(
            _delete_=True,
            type="HRDA",
            teacher=dict(decay=0.999, margins=(30 / 1024, 240 / 1024)),
            addons=dict(
                mix=dict(type="ClassMix"), distance=dict(type="FeatureDistance", classes=things)
            ),
        )
    )
)

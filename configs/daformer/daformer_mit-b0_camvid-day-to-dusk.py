_base_ = "../source_only/source_only_mit-b0_camvid-day-to-dusk.py"
things = ["sign", "car", "pedestrian", "bicyclist"]
train_cfg = dict(
    stage2=dict(
        method=dict(
            _delete_=True,
            type="Combined",
            name="daformer",
            host=_base_.supervised,
            teacher=dict(decay=0.99),
            addons=dict(
                mix=dict(type="ClassMix"), distance=dict(type="FeatureDistance", classes=things)
            ),
        )
    )
)

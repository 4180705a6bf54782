_base_ = "../source_only/source_only_r101_gta5-to-cityscapes_512px.py"
train_cfg = dict(
    stage2=dict(
        method=dict(
            _delete_=True,
            type="Combined",
            name="fda",
            host=_base_.supervised,
            addons=dict(style=dict(type="FourierStyle"), entropy=dict(type="RobustEntropy")),
        )
    )
)

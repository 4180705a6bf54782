_base_ = "../source_only/source_only_r18_camvid-day-to-dusk_jitter.py"
train_cfg = dict(
    stage2=dict(
        method=dict(
            type="Combined",
            name="fda",
            addons=dict(style=dict(type="FourierStyle"), entropy=dict(type="RobustEntropy")),
        )
    )
)

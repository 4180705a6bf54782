_base_ = "../source_only/source_only_r18_camvid-day-to-dusk_jitter.py"
train_cfg = dict(
    stage2=dict(
        method=dict(
            type="Combined",
            name="dacs",
            teacher=dict(decay=0.99),
            addons=dict(mix=dict(type="ClassMix")),
        )
    )
)

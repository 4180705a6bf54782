_base_ = "../source_only/source_only_r18_amazon-to-webcam.py"
train_cfg = dict(
    stage2=dict(
        method=dict(
            _delete_=True,
            type="Combined",
            name="mic",
            host=_base_.supervised,
            teacher=dict(decay=0.9, weighting="confidence"),
            addons=dict(masked=dict(type="MaskedConsistency", blocks=7)),
        )
    )
)

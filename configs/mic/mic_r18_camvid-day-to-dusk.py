_base_ = "../dacs/dacs_r18_camvid-day-to-dusk.py"
train_cfg = dict(
    stage2=dict(method=dict(name="mic", addons=dict(masked=dict(type="MaskedConsistency"))))
)

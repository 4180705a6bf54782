_base_ = "../source_only/source_only_r50_idda-to-camvid.py"
train_cfg = dict(stage2=dict(method=dict(type="BCDM", alpha=0.01, beta=0.01, k=4)))

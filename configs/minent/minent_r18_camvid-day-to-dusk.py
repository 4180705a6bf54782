_base_ = "../source_only/source_only_r18_camvid-day-to-dusk.py"
train_cfg = dict(stage2=dict(method=dict(type="MinEnt", weight=0.001)))

# With AdamW in place of SGD. The learning rate is untuned.
_base_ = "source_only_r18_idda-to-camvid.py"
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=5e-5, weight_decay=0.01))
train_cfg = dict(stage1=dict(schedule=dict(warmup=0.05)), stage2=dict(schedule=dict(warmup=0.05)))

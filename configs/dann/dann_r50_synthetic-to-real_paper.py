# As the Transfer Learning Library trains it: one linear head, a bottleneck that learns, momentum.
_base_ = "../source_only/source_only_r50_synthetic-to-real.py"
optim_wrapper = dict(parts=dict(discriminator=dict(lr_mult=10)))
train_cfg = dict(stage2=dict(method=dict(type="DANN"), batch_size=32))

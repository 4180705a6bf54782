# BCDM makes five updates an iteration, so it gets fewer, smaller and gentler ones.
_base_ = "source_only_lenet_mnist-to-usps.py"
train_cfg = dict(
    stage1=dict(iters=2000, batch_size=32), stage2=dict(iters=3500, batch_size=32, lr_mult=0.2)
)

# The network and schedule of ALDA's released code: 2 + 48 epochs of 937 iterations.
_base_ = "source_only_lenet_mnist-to-usps.py"
model = dict(num_heads=1)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
train_cfg = dict(
    stage1=dict(iters=2 * 937, method=dict(source_weight=1)),
    stage2=dict(
        iters=48 * 937,
        method=dict(source_weight=1),
        schedule=dict(_delete_=True, type="Steps", factor=0.5, first=2 / 48, every=5 / 48),
    ),
)

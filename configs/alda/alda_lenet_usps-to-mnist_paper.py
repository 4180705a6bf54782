# As the paper's text has it: see the table in README.md.
_base_ = "alda_lenet_usps-to-mnist_full.py"
optim_wrapper = dict(optimizer=dict(lr=1e-3, weight_decay=0))
method = dict(target_weight=1, adversarial_mean="sum", ramp=5, ramp_target=True)
train_cfg = dict(stage1=dict(iters=0), stage2=dict(iters=50 * 937, schedule=None, method=method))

# The schedule of ALDA's released code: 2 + 48 epochs of 1,144 iterations.
_base_ = [
    "../_base_/models/svhnnet.py",
    "../_base_/datasets/svhn-to-mnist.py",
    "../_base_/schedules/adam_digits.py",
    "../_base_/default_runtime.py",
]
optim_wrapper = dict(optimizer=dict(lr=2e-4))
steps = dict(_delete_=True, type="Steps", factor=0.3, first=0, every=3 / 48)
train_cfg = dict(
    stage1=dict(iters=2 * 1144, batch_size=64),
    stage2=dict(iters=48 * 1144, batch_size=64, schedule=steps),
)

_base_ = [
    "../_base_/models/lenet.py",
    "../_base_/datasets/usps-to-mnist.py",
    "../_base_/schedules/adam_digits.py",
    "../_base_/default_runtime.py",
]
train_cfg = dict(stage2=dict(iters=13000))  # as many as ALDA makes in a quarter of an hour

_base_ = [
    "../_base_/models/lenet.py",
    "../_base_/datasets/usps-to-mnist.py",
    "../_base_/schedules/adam_digits.py",
    "../_base_/default_runtime.py",
]

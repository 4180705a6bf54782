_base_ = [
    "../_base_/models/deeplabv2_r101.py",
    "../_base_/datasets/cityscapes-to-darkzurich.py",
    "../_base_/schedules/sgd_60k.py",
    "../_base_/default_runtime.py",
]

_base_ = [
    "../_base_/models/deeplabv2_tiny.py",
    "../_base_/datasets/demo-clear-to-hazy.py",
    "../_base_/schedules/adamw_demo.py",
    "../_base_/default_runtime.py",
]

_base_ = [
    "../_base_/models/r50_linear.py",
    "../_base_/datasets/amazon-to-webcam.py",
    "../_base_/schedules/sgd_alda.py",
    "../_base_/default_runtime.py",
]

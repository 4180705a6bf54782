_base_ = [
    "../_base_/models/r50_two-heads.py",
    "../_base_/datasets/amazon-to-webcam_plain-crops.py",
    "../_base_/schedules/sgd_bcdm.py",
    "../_base_/default_runtime.py",
]

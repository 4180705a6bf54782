_base_ = [
    "../_base_/models/dinov2-s_mlp.py",
    "../_base_/datasets/amazon-to-webcam_168px.py",
    "../_base_/schedules/adamw_frozen.py",
    "../_base_/default_runtime.py",
]

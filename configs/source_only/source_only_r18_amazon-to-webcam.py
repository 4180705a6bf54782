_base_ = [
    "../_base_/models/r18_linear.py",
    "../_base_/datasets/amazon-to-webcam_112px.py",
    "../_base_/schedules/adamw_office.py",
    "../_base_/default_runtime.py",
]

_base_ = [
    "../_base_/models/deeplabv2_r18_camvid.py",
    "../_base_/datasets/camvid-day-to-dusk.py",
    "../_base_/schedules/adamw_camvid.py",
    "../_base_/default_runtime.py",
]

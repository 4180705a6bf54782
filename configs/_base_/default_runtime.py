default_scope = "mmuda"
runner_type = "UDARunner"
data_root = "data"
randomness = dict(seed=0)
env_cfg = dict(cudnn_benchmark=True, mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0))

default_hooks = dict(
    timer=dict(type="StageTimerHook"),
    logger=dict(type="LoggerHook", interval=50, ignore_last=False, log_metric_by_epoch=False),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=2000, max_keep_ckpts=3),
    param_scheduler=None,  # each stage has its own schedule
    sampler_seed=None,
)
log_processor = dict(type="ScalarLogProcessor", by_epoch=False)
log_level = "INFO"
visualizer = dict(
    type="SegLocalVisualizer",
    vis_backends=[dict(type="LocalVisBackend"), dict(type="TensorboardVisBackend")],
)

val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
tta_model = dict(type="SegTTAModel")

# A simulated shift.
_base_ = "source_only_dinov2-s_camvid-day-to-dusk.py"
spoil = dict(type="PoorCamera")
_base_.train_dataloader.target.dataset.pipeline.insert(1, spoil)
_base_.tta_pipeline.insert(1, spoil)
load, *steps = _base_.val_dataloader.dataset.pipeline
val_dataloader = test_dataloader = dict(dataset=dict(pipeline=[load, spoil, *steps]))

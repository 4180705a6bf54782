_base_ = "gta5-to-cityscapes.py"
_base_.train_dataloader.source.dataset.type = "Synthia"
_base_.train_dataloader.source.dataset.pipeline[2].scale = (1280, 760)

# The network keeps 19 outputs; the means leave out what SYNTHIA lacks.
val_evaluator = test_evaluator = dict(
    leave_out=dict(
        mIoU_16=["terrain", "truck", "train"],
        mIoU_13=["terrain", "truck", "train", "wall", "fence", "pole"],
    ),
    headline="mIoU_16",
)

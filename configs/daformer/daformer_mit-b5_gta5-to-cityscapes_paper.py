# As the authors': one decoder, a mean over all pixels, and GTA5 at its own aspect ratio.
_base_ = "daformer_mit-b5_gta5-to-cityscapes.py"
_base_.train_dataloader.source.dataset.pipeline[2].keep_ratio = True
model = dict(num_heads=1)
train_cfg = dict(stage2=dict(method=dict(host=dict(source_weight=1, over_all_pixels=True))))

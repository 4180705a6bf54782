# The authors' recipe: one stage on single images, with no colour jitter and no balanced sampling.
_base_ = "advent_r101_gta5-to-cityscapes_multi-level.py"
model = dict(num_heads=1)
train_dataloader = dict(source=dict(sampler=dict(type="ShuffleSampler")))
train_cfg = dict(
    stage1=dict(iters=0),
    stage2=dict(
        iters=120000,
        batch_size=1,
        source_augment=[],
        method=dict(temperature=1),
        schedule=dict(stop_at=120 / 250),
    ),
)

"""A progress bar for each phase of a run, in place of mmengine's log on the console."""

import math
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import Hook
from tqdm import tqdm

from mmuda.engine.domains import to_batch
from mmuda.methods import Combined, Network, SourceOnly
from mmuda.runs.results import BASELINE
from mmuda.utils.progress import progress_bar, tracked

_FLIPS = 2


class ProgressBars(Hook):
    """Each phase has steps of about equal length, so the time left that its bar shows is right."""

    priority = "LOWEST"

    def __init__(self) -> None:
        self._bar: tqdm | None = None

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        loop = runner.train_loop
        if self._bar is None:
            _fill_feature_cache(loop, batch_idx)
            place = f"stage {loop.stages.index(loop.stage) + 1} of {len(loop.stages)}"
            title = f"{_activity(loop.stage.method, Path(runner.work_dir))}, {place}"
            self._bar = progress_bar(title, loop.stage.iters, batch_idx)

    def after_train_iter(self, runner: Any, batch_idx: int, *args: Any, **kwargs: Any) -> None:
        self._advance()

    def before_val(self, runner: Any) -> None:
        self.close()
        self._bar = progress_bar("Scoring", len(runner.val_dataloader))

    def after_val_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self._advance()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def _advance(self) -> None:
        if self._bar is not None:
            self._bar.update()
            if self._bar.n == self._bar.total:
                self.close()


def _activity(method: Any, work_dir: Path) -> str:
    """An adapted run's first stage has the baseline's method too."""
    if type(method) is not SourceOnly:
        return f"Training with {method.name}"
    return "Training the baseline" if work_dir.name == BASELINE else "Training on labelled images"


@torch.no_grad()
def _fill_feature_cache(loop: Any, first_step: int) -> None:
    """Otherwise a stage's first epoch would be many times slower than the others."""
    stage, model = loop.stage, loop.runner.model
    if not getattr(getattr(model, "backbone", None), "caches", False):
        return
    if stage.views:
        # A dry run changes nothing only at the start, and only for methods known to keep no more
        # state in their views than a teacher that is then the network itself.
        if first_step == 0 and type(stage.method) in (SourceOnly, Combined):
            _see_every_view(loop)
        return
    positions = range(first_step * stage.batch_size, stage.iters * stage.batch_size)
    for name, stream in stage.streams.items():
        if name != "source" and stage.method.new_images:  # Its views are never the same twice.
            continue
        drawn = {stream.sampler.index_at(position): position for position in positions}
        if len(positions) < _FLIPS * len(drawn):  # Most views come only once.
            continue
        firsts, step = list(drawn.values()), stage.batch_size
        with progress_bar(f"Computing the {name}'s features", len(firsts)) as bar:
            for start in range(0, len(firsts), step):
                images = to_batch(
                    name, stream.__getitems__(firsts[start : start + step]), model
                ).images
                _remember(loop, torch.cat([images, images.flip(-1)]))
                bar.update(len(images))


def _see_every_view(loop: Any) -> None:
    """Make one round of the stage's batches, with those that its method derives from them."""
    stage, model = loop.stage, loop.runner.model
    steps = min(math.ceil(stage.views / stage.batch_size), stage.iters)
    net = Network(model, stage.classes, loop.autocast_type)
    for _, data in tracked(islice(stage.batches(), steps), "Computing features", steps):
        batches = {name: to_batch(name, samples, model) for name, samples in data.items()}
        for batch in stage.method.views(net, batches, 0).values():
            _remember(loop, batch.images)


def _remember(loop: Any, images: torch.Tensor) -> None:
    with torch.autocast("cpu", loop.autocast_type, loop.autocast_type is not None):
        loop.runner.model.backbone(images)

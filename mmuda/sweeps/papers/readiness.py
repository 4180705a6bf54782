"""Before a table runs: whether its data is there, and how long it will take."""

import math
from collections.abc import Sequence
from typing import Any

from mmengine import Config, DefaultScope

from mmuda.datasets.configs import dataset_configs
from mmuda.engine.config import stage_configs
from mmuda.planner.duration import time_network
from mmuda.registry import DATASETS, METHODS
from mmuda.sweeps.papers.tables import definitions
from mmuda.sweeps.plan import Run
from mmuda.utils.errors import UserError

_TIMED_SIDE = 128  # A larger image is taken to cost in proportion to its area.


def require_data(runs: Sequence[Run]) -> None:
    """Name each data set that cannot be read, once, and where it comes from."""
    datasets = {
        repr(own := {"data_root": run.cfg.get("data_root", "data"), **dataset}): own
        for run in runs
        for loader in (run.cfg.train_dataloader, run.cfg.val_dataloader)
        for dataset in dataset_configs(loader)
    }
    problems, sources = dict[tuple[str, Any], str](), definitions()["sources"]
    for dataset in datasets.values():
        try:
            with DefaultScope.overwrite_default_scope("mmuda"):
                DATASETS.build(dataset)
        except UserError as error:
            problems.setdefault((dataset["type"], dataset.get("domain")), str(error))
    if problems:
        kinds = dict.fromkeys(kind for kind, _ in problems)
        origins = [f"{kind} comes from {sources[kind]}." for kind in kinds]
        raise UserError("\n".join(["Some data is missing.", *problems.values(), *origins]))


def estimate_hours(runs: Sequence[Run]) -> list[float]:
    """Of each run's training here, roughly, from timing each network once on blank images."""
    timed: dict[str, float] = {}
    hours = []
    with DefaultScope.overwrite_default_scope("mmuda"):
        for run in runs:
            size = _image_size(run.cfg)
            small = [min(side, _TIMED_SIDE) for side in size]
            if (key := repr((run.cfg.model.backbone, small))) not in timed:
                timed[key] = time_network(run.cfg, (_bands(run.cfg), *small))[0]
            stages = stage_configs(run.cfg.train_cfg).values()
            passes = sum(s.iters * s.batch_size * METHODS.build(s.method).cost for s in stages)
            hours.append(passes * timed[key] * math.prod(size) / math.prod(small) / 3600)
    return hours


def _bands(cfg: Config) -> int:
    """Digits in colour have one mean for all three bands."""
    dataset = next(dataset_configs(cfg.train_dataloader.source))
    return 3 if dataset.get("colour") else len(cfg.model.data_preprocessor.mean)


def _image_size(cfg: Config) -> tuple[int, int]:
    dataset = next(dataset_configs(cfg.train_dataloader.source))
    size = dataset.get("size", 28)
    for step in dataset.pipeline:
        size = step.get("crop_size") or step.get("size") or step.get("scale") or size
    return (size, size) if isinstance(size, int) else (size[0], size[1])

"""How long a config will train, from timing its network here."""

import copy
import time
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device

from mmuda.compat import silence_stock_warnings
from mmuda.engine.config import stage_configs
from mmuda.engine.exchange import with_fitting_norms
from mmuda.errors import blame_config
from mmuda.registry import METHODS, MODELS

_SOURCE_ONLY_COST = 3
_FLIPS = 2
_JUDGED = 300  # a segmentor's verdict looks at about so many training images' worth of pixels


def estimate_minutes(cfg: Config, images: dict[str, int], with_baseline: bool) -> float:
    """Rough: it leaves out reading the files. `images` counts each role's."""
    per_cost, per_new_image = _timed(cfg)
    stages = [stage for stage in stage_configs(cfg.train_cfg).values() if stage.iters]
    seconds = drawn = 0.0
    for stage in stages:
        with blame_config("train_cfg"):
            method = METHODS.build(stage.method)
        count = stage.iters * stage.batch_size
        seconds += count * (method.cost * per_cost + method.new_images * per_new_image)
        drawn += count
    seconds += with_baseline * count * _SOURCE_ONLY_COST * per_cost
    distinct = sum(min(_FLIPS * number, drawn) for number in images.values())
    distinct += _JUDGED * ("decode_head" in cfg.model)
    return (seconds + distinct * per_new_image) / 60


def _timed(cfg: Config) -> tuple[float, float]:
    """Seconds for a unit of `Method.cost`, and for a frozen backbone to see a new image."""
    silence_stock_warnings()
    with blame_config("model"):
        model: Any = MODELS.build(copy.deepcopy(cfg.model))
    model = with_fitting_norms(model.to(get_device()), False).train()
    count = 2 if model.task == "segmentation" else 8
    blank = torch.zeros(count, 3, *_input_size(cfg), device=get_device())

    def seconds(images: torch.Tensor) -> float:
        began = time.perf_counter()
        heads = model.coarse_logits(model.extract_feat(images))
        loss = torch.stack(
            [model.resize_logits(z, images.shape[2:]).log_softmax(1).mean() for z in heads]
        ).sum()
        loss.backward()
        loss.item()  # waits for a GPU
        return (time.perf_counter() - began) / count

    seconds(blank)
    new, known = (
        seconds(blank + torch.arange(1, count + 1).to(blank).view(-1, 1, 1, 1)),
        seconds(blank),
    )
    return known / _SOURCE_ONLY_COST, max(new - known, 0)


def _input_size(cfg: Config) -> tuple[int, ...]:
    size: tuple[int, ...] = ()
    for step in cfg.train_dataloader.source.dataset.pipeline:
        size = step.get("scale", size[::-1])[::-1]
        size = step.get("crop_size") or ((step.size,) * 2 if "size" in step else size)
    return size

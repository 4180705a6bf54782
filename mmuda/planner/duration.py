"""How long a config will train, from timing its network here."""

import copy
import math
import time
from typing import Any

import torch
from mmengine import Config

from mmuda.engine.config import stage_configs
from mmuda.engine.exchange import with_fitting_norms
from mmuda.planner.data.profile import DataProfile
from mmuda.planner.plan import Plan
from mmuda.registry import METHODS, MODELS
from mmuda.utils.compat import silence_stock_warnings
from mmuda.utils.devices import get_device
from mmuda.utils.errors import blame_config

_SOURCE_ONLY_COST = 3
_FLIPS = 2
_JUDGED = 300  # a segmentor's verdict looks at about so many training images' worth of pixels


def estimate_minutes(cfg: Config, plan: Plan, profile: DataProfile) -> float:
    """A rough figure, which leaves out reading the files."""
    size = plan.views.crop or plan.views.size or ()
    per_cost, per_new_image = time_network(cfg, (profile.channels, *size))
    images = {role: len(domain.sizes) for role, domain in profile.domains.items()}
    stages = [stage for stage in stage_configs(cfg.train_cfg).values() if stage.iters]
    seconds = drawn = 0.0
    for stage in stages:
        with blame_config("train_cfg"):
            method = METHODS.build(stage.method)
        count = stage.iters * stage.batch_size
        seconds += count * (method.cost * per_cost + method.new_images * per_new_image)
        drawn += count
    if plan.baseline and not plan.baseline.is_untouched:
        seconds += count * _SOURCE_ONLY_COST * per_cost
    distinct = sum(min(_FLIPS * number, drawn) for number in images.values())
    distinct += _JUDGED * (plan.task == "segmentation")
    if plan.input_spec.windows:  # Scenes are scored whole, by each model and for the verdict.
        scored = sum(map(math.prod, profile.domains["val"].sizes)) if "val" in images else 0
        seconds += (4 * scored + _JUDGED * 512**2) / math.prod(size) * per_cost
    return (seconds + distinct * per_new_image) / 60


def time_network(cfg: Config, shape: tuple[int, ...]) -> tuple[float, float]:
    """Seconds for a unit of `Method.cost`, and for a frozen backbone to see a new image."""
    silence_stock_warnings()
    with blame_config("model"):
        model: Any = MODELS.build(copy.deepcopy(cfg.model))
    model = with_fitting_norms(model.to(get_device()), False).train()
    count = 2 if model.task == "segmentation" else 8
    blank = torch.zeros(count, *shape, device=get_device())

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

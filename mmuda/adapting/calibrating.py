"""Fitting a paused run's last stage to its target, from what the first stage predicts there."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import mean
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.adapting.building import with_target_size
from mmuda.adapting.plan import PLAN, last_stage
from mmuda.adapting.zooming import Size, climb, expected_iou, kappa
from mmuda.datasets.geometry import resized_like_pillow
from mmuda.datasets.scenes import read_sample
from mmuda.deploying.preparing import Preparation
from mmuda.deploying.run_data import RunData, spread
from mmuda.engine.precision import autocast_type
from mmuda.evaluation.confusion import foreground
from mmuda.files import write_json
from mmuda.methods import Batch, Network
from mmuda.progress import tracked
from mmuda.registry import ADDONS
from mmuda.storage.checkpoints import read_checkpoint, write_checkpoint
from mmuda.storage.trained import Trained

_PIXELS_SEEN, _LEAST_IMAGES = 12 * 384**2, 4
_LEAST_KAPPA = 30  # Empty masks have 0, and would teach the network to find nothing.


def calibrate_to_target(run: Path) -> None:
    """Give a run that has paused before its last stage the size that suits its target."""
    trained = Trained(run)
    planned: Any = tuple(trained.stored("zoom_search").size)
    target, objects = RunData(trained).target, foreground(trained.classes)
    count = max(_PIXELS_SEEN // math.prod(planned), _LEAST_IMAGES)
    images = [read_sample(target.get_data_info(i))[0] for i in spread(len(target), count)]
    logits = cache(partial(_logits, trained, images))
    size, scores = climb(planned, lambda size: expected_iou([*logits(size).softmax(1)], objects))

    content = read_checkpoint(trained.path)
    config = with_target_size(content["meta"]["config"], size)
    config["zoom_search"]["chosen"] = size
    tried = ", ".join(f"{score:.1f} at {w}×{h}" for (h, w), score in sorted(scores.items()))
    reasons = {
        "zoom": f"The first stage's model expects an IoU on the target of {tried}. The target is "
        f"resized to {size[1]}×{size[0]}."
    }
    if others := scores.keys() - {size}:
        masks = {each: _masks(logits(each), planned) for each in scores}
        agreement = mean(kappa(masks[size], masks[other]) for other in others)
        config["zoom_search"]["agreement"] = agreement / 100
        reasons["agreement"] = f"The masks at those sizes agree with a kappa of {agreement:.1f}."
        if agreement < _LEAST_KAPPA:
            _drop_self_training(last_stage(config["train_cfg"])["method"])
            reasons["agreement"] += " That is too little to learn from, so self-training is off."
    print(*(f"  {subject}: {reason}" for subject, reason in reasons.items()), sep="\n", flush=True)

    _update_plan(run / PLAN, config, reasons)
    # The checkpoint comes last, so that a run which is stopped before it searches again.
    content["meta"] |= {"config": config, "input_spec": None}
    content["meta"]["preprocessing"]["test_pipeline"] = config["test_pipeline"]
    write_checkpoint(trained.path, content)


def _update_plan(file: Path, config: dict[str, Any], reasons: dict[str, str]) -> None:
    if file.is_file():
        plan = json.loads(file.read_bytes())
        plan["reasons"] |= reasons
        plan["views"]["size"] = plan["input_spec"]["size"] = config["zoom_search"]["chosen"]
        plan["train_cfg"] = config["train_cfg"]
        write_json(file, plan)


def _drop_self_training(method: dict[str, Any]) -> None:
    for key, addon in method.get("addons", {}).items():
        if addon and ADDONS.build(dict(addon)).needs_labels:
            method["addons"][key] = None


def _masks(logits: Tensor, size: Size) -> Tensor:
    return torch.cat([F.interpolate(z[None], size, mode="bilinear").argmax(1) for z in logits])


@torch.no_grad()
def _logits(trained: Trained, images: Sequence[Any], size: Size) -> Tensor:
    """The mean of the heads', N×K×H×W at the resolution that they predict."""
    spec, device = trained.input_spec, torch.device(trained.device)
    precision = autocast_type(trained.stored("train_cfg").get("amp", False), device)
    net = Network(trained.model, trained.classes, precision)
    prepare = Preparation(replace(spec, size=None)).to(device)
    logits = []
    for image in tracked(images, f"Trying the target at {size[1]}×{size[0]}"):
        pixels = torch.tensor(resized_like_pillow(image, size[::-1], spec.mode), device=device)
        logits.append(net.predict(Batch(images=prepare(pixels[None]))) / len(net.heads))
    return torch.cat(logits)

"""Finding, with no label, the size at which the target's objects look like the source's.

The predictions that this takes also serve to choose the target's threshold.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.adapting.building import with_target_size
from mmuda.adapting.plan import PLAN, last_stage
from mmuda.adapting.thresholding import agreement_by_threshold, fit_self_training
from mmuda.datasets.geometry import resized_like_pillow
from mmuda.datasets.scenes import read_sample
from mmuda.deploying.preparing import Preparation
from mmuda.deploying.run_data import RunData, spread
from mmuda.engine.precision import autocast_type
from mmuda.evaluation.confusion import foreground
from mmuda.files import write_json
from mmuda.methods import Batch, Network
from mmuda.progress import tracked
from mmuda.storage.checkpoints import read_checkpoint, write_checkpoint
from mmuda.storage.trained import Trained

Size = tuple[int, int]

_STEPS = 2  # of √2, in each direction
_LEAST_SIDE, _MOST_PIXELS, _MULTIPLE = 224, 768**2, 16
_PIXELS_SEEN, _LEAST_IMAGES = 16 * 384**2, 6
# Points that an enlargement by one step and by two must gain. Outlines are a little sharper in any
# enlarged image, and far from the trained size a model grows surer of its mistakes too.
_ENLARGING_COSTS = (0.5, 4)


def choose_zoom(run: Path) -> None:
    """Give a run that has paused before its last stage the size and threshold for its target."""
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
    content["meta"] |= {"config": config, "input_spec": None}
    content["meta"]["preprocessing"]["test_pipeline"] = config["test_pipeline"]
    tried = ", ".join(f"{score:.1f} at {w}×{h}" for (h, w), score in sorted(scores.items()))
    reasons = {
        "zoom": f"The first stage's model expects an IoU on the target of {tried}. The target is "
        f"resized to {size[1]}×{size[0]}."
    }
    method = last_stage(config["train_cfg"])["method"]
    keeps_areas = (method.get("teacher") or {}).get("keeps_areas")
    if len(trained.classes) == 2 and keeps_areas and len(scores) > 1:
        margins = {each: _margins(logits(each), planned) for each in scores}
        agreement = agreement_by_threshold(margins.pop(size), [*margins.values()])
        reached, reasons["threshold"] = fit_self_training(method, agreement, trained.classes[1])
        config["zoom_search"]["agreement"] = reached / 100
    print(*(f"  {subject}: {reason}" for subject, reason in reasons.items()), sep="\n", flush=True)
    if (run / PLAN).is_file():
        plan = json.loads((run / PLAN).read_bytes())
        plan["reasons"] |= reasons
        plan["views"]["size"] = plan["input_spec"]["size"] = size
        plan["train_cfg"] = config["train_cfg"]
        write_json(run / PLAN, plan)
    write_checkpoint(trained.path, content)


def climb(planned: Size, score: Callable[[Size], float]) -> tuple[Size, dict[Size, float]]:
    """Step away from `planned` while that pays. Returns the best size, and each one's score."""
    scores: dict[Size, float] = {}

    @cache
    def merit(size: Size) -> float:
        scores[size] = score(size)
        steps = 2 * math.log2(size[0] / planned[0])
        one, two = _ENLARGING_COSTS
        cost = max(one * steps, one + (two - one) * (steps - 1))
        return scores[size] - cost * (scores[size] > 0)

    ladders = [
        [_zoomed(planned, 2 ** (direction * step / 2)) for step in range(1, _STEPS + 1)]
        for direction in (-1, 1)
    ]
    best = planned
    for size in max(ladders, key=lambda ladder: merit(ladder[0])):
        if merit(size) <= merit(best):
            break
        best = size
    return best, scores


def expected_iou(probabilities: Sequence[Tensor], classes: Sequence[int]) -> float:
    """The IoU of the masks, in percent, if each pixel's class were drawn by its probabilities.

    Args:
        probabilities: K×H×W for each image.
        classes: those to take the mean of.
    """
    pixels = torch.cat([image.flatten(1) for image in probabilities], 1)
    masks = F.one_hot(pixels.argmax(0), len(pixels)).T
    overlap = (pixels * masks).sum(1)
    return 100 * float((overlap / (pixels.sum(1) + masks.sum(1) - overlap + 1))[classes].mean())


def _zoomed(size: Size, zoom: float) -> Size:
    least, most = min(_LEAST_SIDE / min(size), 1), math.sqrt(_MOST_PIXELS / math.prod(size))
    zoom = min(max(zoom, least), most)
    height, width = (max(round(zoom * side / _MULTIPLE), 1) * _MULTIPLE for side in size)
    return height, width


def _margins(logits: Tensor, size: Size) -> Tensor:
    return F.interpolate(logits[:, 1:] - logits[:, :1], size, mode="bilinear")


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

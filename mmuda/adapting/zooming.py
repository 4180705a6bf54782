"""Finding, with no label, the size at which the target's objects look like the source's."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

Size = tuple[int, int]

_STEPS = 2  # of √2, in each direction
_LEAST_SIDE, _MOST_PIXELS, _MULTIPLE = 224, 768**2, 16
# Points that an enlargement by one step and by two must gain. Outlines are a little sharper in any
# enlarged image, and far from the trained size a model grows surer of its mistakes too.
_ENLARGING_COSTS = (0.5, 4)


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


def kappa(first: Tensor, second: Tensor) -> float:
    """Cohen's kappa of two maps of classes, in percent. Unlike IoU, it does not reward one class.

    Two maps of a single class have 0, where scikit-learn's is undefined.
    """
    classes = int(max(first.max(), second.max())) + 1
    ours, theirs = (ids.flatten().bincount(minlength=classes) for ids in (first, second))
    chance = float(ours.double() @ theirs.double()) / first.numel() ** 2
    observed = int((first == second).sum()) / first.numel()
    return 100 * (observed - chance) / (1 - chance) if chance < 1 else 0.0


def _zoomed(size: Size, zoom: float) -> Size:
    least, most = min(_LEAST_SIDE / min(size), 1), math.sqrt(_MOST_PIXELS / math.prod(size))
    zoom = min(max(zoom, least), most)
    height, width = (max(round(zoom * side / _MULTIPLE), 1) * _MULTIPLE for side in size)
    return height, width

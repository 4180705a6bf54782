"""Choosing images that stand for the whole target, and later those that the model doubts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize
from torch import Tensor, nn

from mmuda.datasets.scenes import read_sample
from mmuda.deploy.preparation import Preparation
from mmuda.evaluation.probe import Probe
from mmuda.io.scaling import as_picture
from mmuda.losses import entropy
from mmuda.models.inference import predict_logits
from mmuda.models.rows import gathered
from mmuda.runs.input_spec import InputSpec
from mmuda.runs.run_data import spread
from mmuda.utils.errors import UserError
from mmuda.utils.progress import tracked

_SIDE, _THUMBNAIL = 168, 48  # pixels
_CANDIDATES = {"segmentation": 500, "classification": 2000}
_SHORTLIST, _DOUBTED = 15, 5  # Of so many varied images, so many are kept at a time.
# Two images are near-duplicates if their thumbnails correlate very well, or if they correlate well
# and their features are within a small fraction of the median distance.
_VERY_WELL, _WELL, _NEAR = 0.995, 0.8, 0.2


@dataclass(frozen=True)
class Looks:
    """A row of unit length for each image. A blank image's thumbnail is all zeros."""

    features: np.ndarray
    thumbnails: np.ndarray

    @classmethod
    def of(cls, infos: Sequence[Any], embed: Callable[[np.ndarray], Tensor]) -> Self:
        features, thumbnails = [], []
        for info in tracked(infos, "Looking at the images"):
            image = read_sample(info)[0]
            thumbnails.append(thumbnail(image))
            last = embed(image)[0]
            features.append(last.reshape(len(last), -1).mean(1).cpu().numpy())
        return cls(normalize(np.stack(features)), np.stack(thumbnails))


def most_useful(probe: Probe, count: int) -> list[int]:
    """Up to `count` of the run's target samples. Fewer are the first of these."""
    data, trained = probe.data, probe.trained
    candidates = spread(len(data.target), max(_CANDIDATES[trained.task], count))
    labelled, scored = (_infos(own or ()) for own in (data.labelled_target, data.val_regions))
    backbone = getattr(trained.model, "backbone", None)  # A user's own network has none.
    size = (backbone is None and trained.input_spec.size) or (_SIDE, _SIDE)
    network = trained.model.extract_feat if backbone is None else backbone
    embed = partial(_embedded, network, Preparation(trained.input_spec).to(trained.device), size)
    looks = Looks.of([*_infos(data.target, candidates), *labelled], embed)
    rows = choose(
        looks,
        count,
        labelled=range(len(candidates), len(looks.features)),
        barred=[thumbnail(read_sample(info)[0]) for info in scored],
        doubt=cache(lambda row: _doubt(probe, candidates[row])) if labelled else None,
    )
    return _some_left([candidates[row] for row in rows])


def most_varied(target: Any, backbone: nn.Module, spec: InputSpec, count: int) -> list[int]:
    """The same before there is a run, by the features of a pretrained backbone for RGB images."""
    candidates = spread(len(target), max(_CANDIDATES["segmentation"], count))
    prepare = Preparation(spec).to(next(backbone.parameters()).device)
    embed = partial(_embedded, backbone, prepare, (_SIDE, _SIDE))
    looks = Looks.of(_infos(target, candidates), lambda image: embed(as_picture(image)))
    return _some_left([candidates[row] for row in choose(looks, count)])


def _some_left(indices: list[int]) -> list[int]:
    if not indices:
        raise UserError("Every target image is labelled, scored or blank, or is like one that is.")
    return indices


def _infos(dataset: Any, indices: Sequence[int] | None = None) -> list[dict[str, Any]]:
    return [dataset.get_data_info(index) for index in indices or range(len(dataset))]


@torch.no_grad()
def _embedded(
    network: Callable, prepare: Preparation, size: tuple[int, int], image: np.ndarray
) -> Tensor:
    pixels = torch.tensor(image, device=prepare.mean.device).permute(2, 0, 1)[None].float()
    maps = network(prepare.normalised(F.interpolate(pixels, size, mode="bilinear", antialias=True)))
    return maps if torch.is_tensor(maps) else maps[-1]


@torch.no_grad()
def _doubt(probe: Probe, index: int) -> float:
    """The mean entropy of an image's prediction."""
    model, (batch,) = probe.trained.model, probe.batches(probe.data.target, [index])
    inputs = model.data_preprocessor(batch, False)["inputs"].flatten(0, -4)
    logits = predict_logits(model, inputs, coarse=True)
    (entropies,) = gathered(([entropy(strip)] for strip in logits.strips()), logits.shape[2])
    return float(entropies.mean())


def thumbnail(image: np.ndarray) -> np.ndarray:
    """Small, grey, and free of brightness and contrast."""
    grey = as_picture(image).mean(2, dtype=np.float32)
    small = cv2.resize(grey, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA).ravel()
    return np.asarray(normalize([small - small.mean()])[0] * (np.ptp(small) > 0))


def choose(
    looks: Looks,
    count: int,
    labelled: Sequence[int] = (),
    barred: Sequence[np.ndarray] = (),
    doubt: Callable[[int], float] | None = None,
) -> list[int]:
    """Up to `count` rows, best first.

    Each row is the one that most raises the sum, over all images, of the Gaussian kernel to the
    nearest chosen or labelled one.

    Args:
        labelled: the rows of images that have labels already.
        barred: thumbnails of images that must not be chosen, nor any that is nearly the same.
        doubt: of a row. With it, longer lists are made, and the most doubted of each are kept.
    """
    distances = euclidean_distances(looks.features)
    width = max(float(np.median(distances)), 1e-6)
    kernel = np.exp(-0.5 * (distances / width) ** 2)
    likeness = looks.thumbnails @ looks.thumbnails.T
    same = likeness > np.where(distances < _NEAR * width, _WELL, _VERY_WELL)
    is_allowed = looks.thumbnails.any(1)
    for other in barred:
        is_allowed &= looks.thumbnails @ other <= _VERY_WELL

    def varied(known: list[int], most: int) -> list[int]:
        is_open, covered = is_allowed & ~same[known].any(0), kernel[known].max(0, initial=0)
        rows: list[int] = []
        while is_open.any() and len(rows) < most:
            best = int(np.where(is_open, np.maximum(kernel, covered).sum(1), -1).argmax())
            rows.append(best)
            covered, is_open = np.maximum(covered, kernel[best]), is_open & ~same[best]
        return rows

    if not doubt:
        return varied([*labelled], count)
    chosen: list[int] = []
    while len(chosen) < count and (shortlist := varied([*labelled, *chosen], _SHORTLIST)):
        chosen += sorted(shortlist, key=doubt, reverse=True)[:_DOUBTED]
    return chosen[:count]

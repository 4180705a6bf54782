"""Choosing images that stand for the whole target, and later those that the model doubts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize

from mmuda.datasets.scenes import read_sample
from mmuda.deploy.preparation import Preparation
from mmuda.io.scaling import as_picture
from mmuda.runs.trained import Trained
from mmuda.utils.progress import tracked

_SIDE, _THUMBNAIL = 168, 48  # pixels
_SHORTLIST = 3  # times as many as are asked for
# Two images are near-duplicates if their thumbnails correlate very well, or if they correlate well
# and their features are within a small fraction of the median distance.
_VERY_WELL, _WELL, _NEAR = 0.995, 0.8, 0.2


@dataclass(frozen=True)
class Looks:
    """A row of unit length for each image. A blank image's thumbnail is all zeros."""

    features: np.ndarray
    thumbnails: np.ndarray

    @classmethod
    @torch.no_grad()
    def of(cls, trained: Trained, infos: Sequence[Any]) -> Self:
        features, images, prepare = [], [], Preparation(trained.input_spec).to(trained.device)
        backbone = getattr(trained.model, "backbone", None)  # A user's own network has none.
        size = (backbone is None and trained.input_spec.size) or (_SIDE, _SIDE)
        for info in tracked(infos, "Looking at the images"):
            image = read_sample(info)[0]
            images.append(thumbnail(image))
            pixels = torch.tensor(image, device=trained.device).permute(2, 0, 1)[None].float()
            pixels = F.interpolate(pixels, size, mode="bilinear", antialias=True)
            maps = (trained.model.extract_feat if backbone is None else backbone)(
                prepare.normalised(pixels)
            )
            last = (maps if torch.is_tensor(maps) else maps[-1])[0]
            features.append(last.reshape(len(last), -1).mean(1).cpu().numpy())
        return cls(normalize(np.stack(features)), np.stack(images))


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
        doubt: of a row. With it, a longer list is made, and the most doubted of that are kept.
    """
    distances = euclidean_distances(looks.features)
    width = max(float(np.median(distances)), 1e-6)
    kernel = np.exp(-0.5 * (distances / width) ** 2)
    likeness = looks.thumbnails @ looks.thumbnails.T
    same = likeness > np.where(distances < _NEAR * width, _WELL, _VERY_WELL)
    is_open = looks.thumbnails.any(1) & ~same[list(labelled)].any(0)
    for other in barred:
        is_open &= looks.thumbnails @ other <= _VERY_WELL
    covered, chosen = kernel[list(labelled)].max(0, initial=0), list[int]()
    while is_open.any() and len(chosen) < count * (_SHORTLIST if doubt else 1):
        best = int(np.where(is_open, np.maximum(kernel, covered).sum(1), -1).argmax())
        chosen.append(best)
        covered, is_open = np.maximum(covered, kernel[best]), is_open & ~same[best]
    return sorted(chosen, key=doubt, reverse=True)[:count] if doubt else chosen

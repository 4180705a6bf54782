"""IoU from one integer confusion matrix."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from mmuda.files import as_text, relative_path
from mmuda.io.masks import IGNORE
from mmuda.io.names import foreground
from mmuda.utils.errors import UserError, some


def confusion_matrix(
    predicted: np.ndarray, labels: np.ndarray, num_classes: int, origin: str
) -> np.ndarray:
    """Pixel counts with true classes as rows. `origin` names the files in a message."""
    require_same_size(predicted, labels, origin)
    counted = labels != IGNORE
    if predicted.dtype.kind == "f" and (predicted[counted] % 1).any():
        raise UserError(f"{origin}: the prediction holds fractions. Save class ids.")
    predicted, labels = predicted[counted].astype(np.int64), labels[counted].astype(np.int64)
    for kind, ids in (("prediction", predicted), ("label", labels)):
        if (outside := ids[(ids < 0) | (ids >= num_classes)]).size:
            raise UserError(
                f"{origin}: the {kind} has the value {some(np.unique(outside))}, but class ids "
                f"run from 0 to {num_classes - 1}. Check the classes and how masks are saved."
            )
    counts = np.bincount(labels * num_classes + predicted, minlength=num_classes**2)
    return counts.reshape(num_classes, num_classes)


def require_same_size(predicted: np.ndarray, labels: np.ndarray, origin: str) -> None:
    if predicted.shape != labels.shape:
        sizes = ["×".join(map(str, mask.shape[::-1])) for mask in (predicted, labels)]
        raise UserError(
            f"{origin}: the prediction is {sizes[0]} and the label {sizes[1]}. "
            "Predict at the label's size, and do not resize labels."
        )


def layer_counts(predicted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For classes that overlap, from two arrays of classes × pixels that are true or false.

    It stands in for a confusion matrix. A last row and column hold what is invented and missed.
    """
    counts = np.diag([*np.count_nonzero(predicted & labels, axis=1), 0])
    counts[-1, :-1] = np.count_nonzero(predicted & ~labels, axis=1)
    counts[:-1, -1] = np.count_nonzero(labels & ~predicted, axis=1)
    return counts


def iou_scores(confusion: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """IoU and Dice in percent, by class and as means over the foreground's classes, and `mIoU`.

    A class that is neither labelled nor predicted has None, and is left out of the means.
    """
    hits = np.diag(confusion)
    unions = confusion.sum(0) + confusion.sum(1) - hits
    per_class = {
        name: 100 * int(hit) / int(union) if union else None
        for name, hit, union in zip(classes, hits, unions, strict=False)
    }
    dice = {name: iou and 200 * iou / (100 + iou) for name, iou in per_class.items()}
    scored = [classes[index] for index in foreground(classes) if unions[index]]
    return {
        "mIoU": mean_iou(per_class, classes),
        "foreground_IoU": mean_iou(per_class, scored) if scored else None,
        "foreground_Dice": mean_iou(dice, scored) if scored else None,
        "per_class": per_class,
        "per_class_dice": dice,
    }


def volume_scores(confusions: Mapping[str, np.ndarray], classes: Sequence[str]) -> dict[str, Any]:
    """Each volume's Dice by class, and `volume_Dice`, the mean of their `foreground_Dice`.

    `confusions` are by the volumes' paths. With none, there is no score.
    """
    scores = {path: iou_scores(own, classes) for path, own in confusions.items() if own.any()}
    if not scores:
        return {}
    folder = os.path.commonpath([Path(path).parent for path in scores])
    means = [own["foreground_Dice"] for own in scores.values()]
    means = [mean for mean in means if mean is not None]
    return {
        "volume_Dice": fmean(means) if means else None,
        "per_class_dice_by_volume": {
            as_text(relative_path(path, folder)): scores[path]["per_class_dice"]
            for path in sorted(scores)
        },
    }


def headline_for(classes: Sequence[str]) -> str:
    """With two classes, a model that finds nothing would have an mIoU near 50."""
    return "foreground_IoU" if len(classes) == 2 else "mIoU"


def mean_iou(per_class: Mapping[str, float | None], classes: Iterable[str]) -> float:
    scores = [score for name in classes if (score := per_class[name]) is not None]
    if not scores:
        raise UserError("No pixel is labelled with a scored class. Check the masks and classes.")
    return sum(scores) / len(scores)

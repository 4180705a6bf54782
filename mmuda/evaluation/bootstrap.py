"""The difference between two models on the same labelled images, with its uncertainty."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

_DRAWS = 2000


class Tallies:
    """For each image and class: samples that are right, that are predicted, that are labelled."""

    def __init__(
        self,
        images: Iterable[tuple[np.ndarray, np.ndarray]],
        classes: int,
        foreground: Sequence[int] = (1,),
    ) -> None:
        """`images` gives each one's predicted and true ids, with no ignored sample."""
        self._foreground = list(foreground)

        def row(predicted: np.ndarray, labels: np.ndarray) -> sparse.csr_array:
            kinds = (labels[predicted == labels], predicted, labels)
            return sparse.csr_array(
                [np.concatenate([np.bincount(x, minlength=classes) for x in kinds])]
            )

        self._rows = sparse.vstack([row(*image) for image in images], "csr")

    def __len__(self) -> int:
        return self._rows.shape[0]

    def scores(self, metric: str, repeats: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        """`metric` and each class's score, in percent, with each image counted so often."""
        totals = (np.ones(len(self)) if repeats is None else repeats) @ self._rows
        right, predicted, labelled = totals.reshape(3, -1)
        whole = predicted + labelled - right if metric.endswith("IoU") else labelled
        per_class = 100 * right / np.where(whole, whole, np.nan)
        if metric == "accuracy":
            return float(100 * right.sum() / labelled.sum()), per_class
        counted = self._foreground if metric == "foreground_IoU" else np.s_[:]
        mean = np.nansum(per_class[counted]) / max(np.count_nonzero(whole[counted]), 1)
        return float(mean), per_class

    def image_scores(self, metric: str) -> np.ndarray:
        """`metric` of each image alone. It is NaN where no class that counts is there at all."""
        right, predicted, labelled = np.split(self._rows.toarray(), 3, axis=1)
        counted = self._foreground if metric == "foreground_IoU" else np.s_[:]
        unions = (predicted + labelled - right)[:, counted]
        present = np.count_nonzero(unions, axis=1)
        totals = (100 * right[:, counted] / unions.clip(1)).sum(1)
        return totals / np.where(present, present, np.nan)


def paired_gain(
    before: Tallies, after: Tallies, metric: str, classes: Sequence[str]
) -> dict[str, Any]:
    """The `gain`, its 95% `interval` from resampling the images, and the `worse` classes."""
    rng, count = np.random.default_rng(0), len(before)
    draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(_DRAWS))
    gains = [after.scores(metric, draw)[0] - before.scores(metric, draw)[0] for draw in draws]
    (old, old_classes), (new, new_classes) = before.scores(metric), after.scores(metric)
    changes = new_classes - old_classes
    return {
        "metric": metric,
        "images": count,
        "source_only": old,
        "adapted": new,
        "gain": new - old,
        "interval": np.percentile(gains, [2.5, 97.5]).tolist(),
        "worse": {classes[i]: float(changes[i]) for i in np.argsort(changes) if changes[i] < 0},
    }

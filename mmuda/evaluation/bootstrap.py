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
        subjects: np.ndarray | None = None,
    ) -> None:
        """`images` gives each one's predicted and true ids, with no ignored sample.

        Where classes overlap, each of the two is classes × samples of true or false.
        `subjects` numbers them from 0, with one number for the slices of a volume.
        """
        self._foreground = list(foreground)

        def row(predicted: np.ndarray, labels: np.ndarray) -> sparse.csr_array:
            if labels.ndim == 2:
                layers = np.concatenate([predicted & labels, predicted, labels])
                return sparse.csr_array([np.count_nonzero(layers, axis=1)])
            kinds = (labels[predicted == labels], predicted, labels)
            return sparse.csr_array(
                [np.concatenate([np.bincount(x, minlength=classes) for x in kinds])]
            )

        self._rows = sparse.vstack([row(*image) for image in images], "csr")
        self._columns = self._rows.T  # Transposing for each of a bootstrap's draws is slow.
        self.subjects = np.arange(len(self)) if subjects is None else subjects
        self.subject_count = int(self.subjects.max()) + 1

    def __len__(self) -> int:
        return self._rows.shape[0]

    def totals(self, repeats: np.ndarray | None = None) -> np.ndarray:
        """Three rows with each class's right, predicted and labelled samples."""
        weights = np.ones(len(self)) if repeats is None else repeats
        return (self._columns @ weights).reshape(3, -1)

    def labelled_classes(self) -> np.ndarray:
        return np.flatnonzero(self.totals()[2])

    def lacks_objects(self, metric: str) -> bool:
        """Whether these are masks whose labels hold nothing but background."""
        return metric.endswith("IoU") and not self.totals()[2, self._foreground].any()

    def labelled_score(self, metric: str, repeats: np.ndarray | None = None) -> float:
        """`metric` over the classes that the labels have, so that two models compare fairly.

        Otherwise one stray pixel of an absent class would add a 0 to one model's mean. Where the
        labels have no object, this is the background's IoU, which every invented object lowers.
        """
        if not metric.endswith("IoU"):
            return self.scores(metric, repeats)[0]
        totals = self.totals(repeats)
        if metric == "foreground_IoU" and totals[2, self._foreground].any():
            totals = totals[:, self._foreground]
        right, predicted, labelled = totals[:, totals[2] > 0]
        return float((100 * right / (predicted + labelled - right)).sum() / max(len(right), 1))

    def scores(self, metric: str, repeats: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        """`metric` and each class's score, in percent, with each image counted so often."""
        right, predicted, labelled = self.totals(repeats)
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
    """The `gain`, its 95% `interval` from resampling the subjects, and the `worse` classes."""
    rng, count = np.random.default_rng(0), before.subject_count
    drawn = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(_DRAWS))
    draws = (repeats[before.subjects] for repeats in drawn)
    gains = [after.labelled_score(metric, d) - before.labelled_score(metric, d) for d in draws]
    old, new = before.labelled_score(metric), after.labelled_score(metric)
    changes = after.scores(metric)[1] - before.scores(metric)[1]
    return {
        "metric": "background_IoU" if before.lacks_objects(metric) else metric,
        "images": len(before),
        **({"volumes": count} if count < len(before) else {}),
        "source_only": old,
        "adapted": new,
        "gain": new - old,
        "interval": np.percentile(gains, [2.5, 97.5]).tolist(),
        "worse": {classes[i]: float(changes[i]) for i in np.argsort(changes) if changes[i] < 0},
    }

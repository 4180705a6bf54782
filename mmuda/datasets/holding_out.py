"""Keeping some of the source from training, to judge a model by."""

from typing import Any

import numpy as np
from torch.utils.data import Subset

from mmuda.datasets.class_counts import class_counts
from mmuda.datasets.scenes import subjects_of

_MOST_HELD = 0.125  # of the samples, by one volume


def held_out_indices(dataset: Any, count: int) -> list[int]:
    """About `count`, evenly spread. Training keeps at least half of each class's images.

    A volume is held out whole, unless it is much of the data.
    """
    present = class_counts(dataset)[:, :-1] > 0
    subjects = subjects_of(dataset, range(len(dataset)))
    total = subjects.max() + 1
    wanted = max(round(count * total / len(dataset)), 1)
    spare, held = present.sum(0) // 2, list[int]()
    for subject in np.unique(((np.arange(wanted) + 0.5) * total / wanted).astype(int)):
        own = np.flatnonzero(subjects == subject)
        needed = present[own].sum(0)
        if (needed <= spare).all() and len(own) <= max(count, _MOST_HELD * len(dataset)):
            spare -= needed
            held += own.tolist()
    return held


def without_held_out(dataset: Any, count: int) -> Subset:
    rest = np.setdiff1d(np.arange(len(dataset)), held_out_indices(dataset, count))
    return _Part(dataset, rest.tolist())


class _Part(Subset):
    dataset: Any

    @property
    def metainfo(self) -> dict[str, Any]:
        return self.dataset.metainfo

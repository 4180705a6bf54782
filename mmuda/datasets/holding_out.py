"""Keeping some of the source from training, to judge a model by."""

from typing import Any

import numpy as np
from torch.utils.data import Subset

from mmuda.datasets.class_counts import class_counts


def held_out_indices(dataset: Any, count: int) -> list[int]:
    """Up to `count`, evenly spread. Training keeps at least half of each class's images."""
    present = class_counts(dataset)[:, :-1] > 0
    spare, held = present.sum(0) // 2, []
    for index in np.unique(((np.arange(count) + 0.5) * len(dataset) / count).astype(int)):
        if spare[present[index]].all():
            spare -= present[index]
            held.append(int(index))
    return held


def without_held_out(dataset: Any, count: int) -> Subset:
    rest = np.setdiff1d(np.arange(len(dataset)), held_out_indices(dataset, count))
    return _Part(dataset, rest.tolist())


class _Part(Subset):
    dataset: Any

    @property
    def metainfo(self) -> dict[str, Any]:
        return self.dataset.metainfo

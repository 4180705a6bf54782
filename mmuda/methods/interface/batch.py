"""What a loss function is given."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class Batch:
    """Normalised images. The target's batches are of this type, which has no labels."""

    images: Tensor
    valid: Tensor | None = None  # N×H×W, False on padding; None when there is none
    indices: Tensor | None = None  # each image's place in its data set, for `Method.reads_indices`

    def __len__(self) -> int:
        return len(self.images)

    def split(self, size: int | None) -> list[Self]:
        """Micro-batches of at most `size` images."""
        if size is None or size >= len(self):
            return [self]
        tensors = {name: value for name, value in vars(self).items() if value is not None}
        return [
            replace(self, **{name: value[start : start + size] for name, value in tensors.items()})
            for start in range(0, len(self), size)
        ]


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledBatch(Batch):
    labels: Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightedBatch(LabelledBatch):
    """Some or all of its labels are a model's guesses, each trusted as far as its weight."""

    weights: Tensor

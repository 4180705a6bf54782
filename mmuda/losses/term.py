"""A loss term, kept as a sum and a count so that its mean can span several batches."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Term:
    """Adds `weight * total / count` to a loss, and 0 when the count is 0.

    `count` is an int when it is proportional to the number of images, and a tensor when it
    depends on their content (labelled pixels, class weights).
    """

    total: Tensor
    count: Tensor | int
    weight: float = 1.0

    @classmethod
    def mean_of(cls, values: Tensor, weights: Tensor | None = None) -> "Term":
        """The mean of `values`, optionally under a mask or constant weights of their shape."""
        if weights is None:
            return cls(values.sum(), values.numel())
        return cls((values * weights).sum(), weights.sum())

    @classmethod
    def of_batch(cls, value: Tensor, images: int) -> "Term":
        """One number for a whole batch. Over micro-batches and ranks, such numbers are averaged."""
        return cls(value * images, images)

    @property
    def mean(self) -> Tensor:
        if isinstance(self.count, int):
            return self.total / max(self.count, 1)
        return self.total / torch.where(self.count > 0, self.count, 1)

    def __rmul__(self, weight: float) -> "Term":
        return replace(self, weight=weight * self.weight)

    def pooled_with(self, other: "Term") -> "Term":
        """One mean over both terms' samples."""
        return replace(self, total=self.total + other.total, count=self.count + other.count)

    def detached(self) -> "Term":
        return replace(self, total=self.total.detach())


class Statistic(Term):
    """A mean that is logged and not minimised."""

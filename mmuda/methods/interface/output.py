"""What the network made of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.methods.interface.batch import Batch


@dataclass(frozen=True, eq=False)
class Output:
    """A cell is a place in the backbone's last feature map; a classifier has one per image."""

    model: Any
    batch: Batch
    last_features: Tensor
    coarse_logits: list[Tensor]

    @cached_property
    def features(self) -> Tensor:
        """N×C or N×C×h×w, in at least float32."""
        return self.last_features.to(torch.promote_types(self.last_features.dtype, torch.float32))

    @cached_property
    def logits(self) -> list[Tensor]:
        """One tensor per head, at the resolution of the batch's labels."""
        return [
            self.model.resize_logits(z, self.batch.images.shape[2:]) for z in self.coarse_logits
        ]

    @cached_property
    def mean_logits(self) -> Tensor:
        """The mean of `logits` over the heads."""
        mean = torch.stack(self.coarse_logits).mean(0)
        return self.model.resize_logits(mean, self.batch.images.shape[2:])

    @cached_property
    def logits_at_cells(self) -> list[Tensor]:
        size = self.last_features.shape[2:]
        return [self.model.resize_logits(z, size) for z in self.coarse_logits]

    @cached_property
    def cell_logits(self) -> Tensor:
        """The mean of the heads' logits, per cell."""
        return torch.stack(self.logits_at_cells).mean(0)

    @cached_property
    def valid_cells(self) -> Tensor:
        """False on padding."""
        if self.batch.valid is None:
            return torch.ones_like(self.last_features[:, 0], dtype=torch.bool)
        return self.at_cells(self.batch.valid)

    def coarsely(self, labels: Tensor, alternating: bool = False) -> tuple[list[Tensor], Tensor]:
        """Each head's logits at their own size, and the labels at those places' centres."""
        size = self.coarse_logits[0].shape[2:]
        labels = _at_centres(labels, size, alternating) if size else labels
        return [self.model.resize_logits(z, size) for z in self.coarse_logits], labels

    def at_cells(self, values: Tensor) -> Tensor:
        """Labels or a mask, by nearest neighbour."""
        if values.ndim == 1:
            return values
        size = self.last_features.shape[2:]
        return F.interpolate(values[:, None].float(), size, mode="nearest")[:, 0].to(values.dtype)


def _at_centres(labels: Tensor, size: Sequence[int], alternating: bool) -> Tensor:
    """If `alternating`, cells whose centres lie between two pixels take the two sides in turn.

    Always taking one side would shift the labels, and self-training would repeat that shift.
    """
    maps = labels[:, None].float()
    after = F.interpolate(maps, size, mode="nearest-exact")
    if not alternating:
        return after[:, 0].long()
    before = F.interpolate(maps.flip(2, 3), size, mode="nearest-exact").flip(2, 3)
    rows, columns = (torch.arange(side, device=labels.device) for side in size)
    return torch.where((rows[:, None] + columns) % 2 == 0, after, before)[:, 0].long()

"""A short vector that says what an image looks like to a model, from passes that happen anyway."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Descriptors:
    """The backbone's maps, each averaged over all its places, of the passes since the last take."""

    def __init__(self) -> None:
        self._sums: list[Tensor] = []

    def add(self, images: Tensor | None, outputs: Any) -> None:
        maps = [own for own in _tensors(outputs) if own is not images]  # DINOv2 hands them on.
        sums = [own[..., None].mean([*range(2, own.ndim + 1)], dtype=torch.float32) for own in maps]
        if self._sums:
            sums = [total + own for total, own in zip(self._sums, sums, strict=True)]
        self._sums = sums

    def take(self) -> Tensor:
        """A row of unit length for each image of the batch, in which every map counts alike."""
        sums, self._sums = self._sums, []
        return F.normalize(torch.cat([F.normalize(own) for own in sums], 1))


@contextmanager
def describing(model: Any) -> Iterator[Descriptors]:
    """Record the model's passes. A user's own network is described by what its last layer reads."""
    found = Descriptors()

    def add_input(layer: nn.Module, given: tuple[Tensor, ...]) -> None:
        found.add(None, given[0].movedim(-1, 1) if isinstance(layer, nn.Linear) else given[0])

    if hasattr(model, "backbone"):
        hook = model.backbone.register_forward_hook(lambda _, given, out: found.add(given[0], out))
    else:
        hook = model.heads[0].register_forward_pre_hook(add_input)
    with hook:
        yield found


def _tensors(outputs: Any) -> list[Tensor]:
    if isinstance(outputs, list | tuple):
        return [tensor for part in outputs for tensor in _tensors(part)]
    return [outputs] if isinstance(outputs, Tensor) else []

"""A map of logits that is computed a few rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

_STRIP = 2**21  # the most values in a strip


@dataclass(frozen=True)
class Rows:
    """An N×C×H×W tensor of which only the rows that are asked for exist.

    Memory then does not grow with classes × pixels. Ask for rows from the top down.
    """

    shape: tuple[int, ...]
    read: Callable[[int, int], Tensor]  # the rows from a start up to a stop
    held: int = 0  # how many values it keeps in memory to compute them from

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        return cls(
            tuple(tensor.shape), lambda start, stop: tensor[:, :, start:stop], tensor.numel()
        )

    def whole(self) -> Tensor:
        return self.read(0, self.shape[2])

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """The start and stop of each strip of these rows."""
        count, channels, _, width = self.shape
        step = max(_STRIP // (count * channels * width), 1)
        return ((top, min(top + step, stop)) for top in range(start, stop, step))

    def strips(self) -> Iterator[Tensor]:
        return (self.read(*span) for span in self.spans(0, self.shape[2]))

    def best_classes(self) -> Tensor:
        """N×H×W indices of the largest channel."""
        return gathered(([strip.max(1).indices] for strip in self.strips()), self.shape[2])[0]

    def cropped(self, height: int, width: int) -> "Rows":
        shape = (*self.shape[:2], height, width)
        return replace(self, shape=shape, read=lambda *rows: self.read(*rows)[..., :width])

    def mapped(self, change: Callable[[Tensor], Tensor]) -> "Rows":
        """`change` is applied to each strip, and must keep its shape."""
        return replace(self, read=lambda *rows: change(self.read(*rows)))

    def mirrored(self) -> "Rows":
        return self.mapped(lambda strip: strip.flip(3))

    def resized(self, size: Sequence[int], align_corners: bool = False) -> "Rows":
        """What bilinear `F.interpolate` gives."""
        rows, (height, width) = self.shape[2], size
        if self.shape[2:] == (height, width):
            return self

        def read(start: int, stop: int) -> Tensor:
            places = torch.arange(start, stop)
            if align_corners:
                places = places * (rows - 1) / max(height - 1, 1)
            else:
                places = ((places + 0.5) * rows / height - 0.5).clamp(0)
            above = places.long()
            below, first = (above + 1).clamp(max=rows - 1), int(above[0])
            known = self.read(first, int(below[-1]) + 1)
            weights = (places - above)[:, None].to(known)
            mixed = known[:, :, above - first].lerp(known[:, :, below - first], weights)
            wide = F.interpolate(mixed.flatten(0, 1), width, None, "linear", align_corners)
            return wide.unflatten(0, self.shape[:2])

        return replace(self, shape=(*self.shape[:2], height, width), read=read)


def gathered(strips: Iterable[Sequence[Tensor]], height: int) -> list[Tensor]:
    """Whole maps of …×H×W, from their strips. Each item of `strips` has some rows of every map.

    A list of small strips would pin the freed logits between them in the heap, which then grows
    by gigabytes. So each strip is copied and let go.
    """
    maps: list[Tensor] = []
    top = 0
    for parts in strips:
        maps = maps or [own.new_empty(*own.shape[:-2], height, own.shape[-1]) for own in parts]
        for whole, own in zip(maps, parts, strict=True):
            whole.narrow(-2, top, own.shape[-2]).copy_(own)
        top += parts[0].shape[-2]
    assert top == height
    return maps

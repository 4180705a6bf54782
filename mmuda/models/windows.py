"""Predicting a large image from overlapping windows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from mmuda.models.rows import Rows

_OVERLAP = 8  # Windows overlap by one part in so many.


@dataclass(frozen=True)
class Windows:
    """The last window of each row and column ends at the image's edge, as in mmsegmentation.

    Attributes:
        size, stride: a height and width each.
        blend: weigh each pixel by its distance from the window's edge, instead of all alike.
    """

    size: tuple[int, int]
    stride: tuple[int, int]
    blend: bool = False

    @classmethod
    def blended(cls, size: tuple[int, int]) -> Self:
        return cls(size, (size[0] - size[0] // _OVERLAP, size[1] - size[1] // _OVERLAP), True)

    @classmethod
    def of(cls, test_cfg: Mapping[str, Any] | None) -> Self | None:
        """Those of a segmentor's `test_cfg`, or None if it predicts whole images."""
        if not test_cfg or test_cfg.get("mode") != "slide":
            return None
        (height, width), (down, across) = test_cfg["crop_size"], test_cfg["stride"]
        if not (0 < down <= height and 0 < across <= width):
            raise ValueError("test_cfg.stride must be from 1 to crop_size, or pixels are left out")
        return cls((height, width), (down, across), bool(test_cfg.get("blend")))

    def as_test_cfg(self) -> dict[str, Any]:
        return dict(mode="slide", crop_size=self.size, stride=self.stride, blend=self.blend)

    def weights(self, offsets: Tensor, side: Any) -> Tensor:
        """Of the pixels at `offsets` along one axis of a window that is `side` long."""
        from_edge = torch.minimum(offsets + 1, side - offsets).float()
        return from_edge.square() if self.blend else torch.ones_like(from_edge)

    def slide(self, predict: Callable[[Tensor], Rows], images: Rows, classes: int) -> Rows:
        """The weighted mean of what `predict` gives for each window, at the images' size.

        Only the results for the rows of windows that are being read are kept.
        """
        (tops, down), (lefts, across) = (
            self._axis(axis, images.shape[2 + axis]) for axis in (0, 1)
        )
        height, width = down.shape[1], across.shape[1]
        kept: dict[int, list[Rows]] = {}

        def windows_at(top: int) -> list[Rows]:
            if top not in kept:
                strip = images.read(top, top + height)
                kept[top] = [predict(strip[..., left : left + width]) for left in lefts]
            return kept[top]

        def read(start: int, stop: int) -> Tensor:
            total = torch.empty(0)
            for top, row_weights in zip(tops, down, strict=True):
                first, last = max(start - top, 0), min(stop - top, height)
                if first >= last:
                    continue
                for passed in [other for other in kept if other + height <= start]:
                    del kept[passed]
                for window, left, weights in zip(windows_at(top), lefts, across, strict=True):
                    part = window.read(first, last)
                    part = part * (row_weights[first:last, None] * weights).to(part)
                    if not total.numel():
                        total = part.new_zeros(len(part), classes, stop - start, images.shape[3])
                    total[:, :, top + first - start : top + last - start, left : left + width] += (
                        part
                    )
            return total

        return Rows((images.shape[0], classes, *images.shape[2:]), read)

    def _axis(self, axis: int, length: int) -> tuple[list[int], Tensor]:
        """Where the windows start, and their weights, which sum to 1 at each pixel."""
        side = min(self.size[axis], length)
        starts = [*range(0, length - side, self.stride[axis]), length - side]
        weights, totals = self.weights(torch.arange(side), side), torch.zeros(length)
        for start in starts:
            totals[start : start + side] += weights
        return starts, torch.stack([weights / totals[start : start + side] for start in starts])

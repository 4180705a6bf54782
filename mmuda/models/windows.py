"""Predicting a large image from overlapping windows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import torch
from torch import Tensor

from mmuda.models.rows import Rows

_OVERLAP = 8  # Windows overlap by one part in so many.
_MOST_KEPT = 2**28  # values, in the windows' results that wait for their rows to be read
_BAND = 2**27  # values, in the rows that are blended at once if those results would be more
_MOST_BANDS = 4  # to a window's height, so that a very wide image does not take too long

_Axis = dict[int, Tensor]  # where each window starts, and the weights of its pixels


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
        """The weighted mean of what `predict` gives for each window, at the images' size."""
        down, across = (self._axis(axis, images.shape[2 + axis]) for axis in (0, 1))
        shape = (images.shape[0], classes, *images.shape[2:])
        return Rows(shape, _Blend(predict, images, classes, down, across).read, math.prod(shape))

    def _axis(self, axis: int, length: int) -> _Axis:
        """The windows' weights sum to 1 at each pixel."""
        side = min(self.size[axis], length)
        starts = [*range(0, length - side, self.stride[axis]), length - side]
        weights, totals = self.weights(torch.arange(side), side), torch.zeros(length)
        for start in starts:
            totals[start : start + side] += weights
        return {start: weights / totals[start : start + side] for start in starts}


class _Blend:
    """Sums the windows' weighted results, in memory that a few windows' logits would fill.

    A window's result is kept until its rows have been read. Where there is no room for that, a
    whole band of rows is summed at once, and a window is predicted again for each band.
    """

    def __init__(
        self,
        predict: Callable[[Tensor], Rows],
        images: Rows,
        classes: int,
        down: _Axis,
        across: _Axis,
    ) -> None:
        self._predict, self._images, self._classes = predict, images, classes
        self._down, self._across = down, across
        self._height, self._width = len(down[0]), len(across[0])
        self._kept: dict[tuple[int, int], Rows] = {}
        self._band, self._band_top = torch.empty(0, 0, 0, 0), 0
        layers = max(sum(top - self._height < other <= top for other in down) for top in down)
        self._most_held = _MOST_KEPT // (layers * len(across))  # by each window
        self._keeps: bool | None = None  # known once a window has been predicted

    def read(self, start: int, stop: int) -> Tensor:
        self._kept = {at: rows for at, rows in self._kept.items() if at[0] + self._height > start}
        if self._keeps is None:
            top = next(top for top in self._down if top + self._height > start)
            self._kept[top, 0] = self._window(0, self._images.read(top, top + self._height))
            is_alone = len(self._down) * len(self._across) == 1
            self._keeps = is_alone or self._kept[top, 0].held <= self._most_held
        if self._keeps:
            return self._summed(start, stop)
        if not self._band_top <= start < stop <= self._band_top + self._band.shape[2]:
            count, _, height, width = self._images.shape
            rows = max(_BAND // (count * self._classes * width), self._height // _MOST_BANDS)
            self._band, self._band_top = torch.empty(0, 0, 0, 0), start  # The old one goes first.
            self._band = self._summed(start, max(stop, min(start + rows, height)))
        # A view would keep this band alive beside the next.
        return self._band[:, :, start - self._band_top : stop - self._band_top].clone()

    def _summed(self, start: int, stop: int) -> Tensor:
        total = torch.empty(0)
        for top, row_weights in self._down.items():
            first, last = max(start - top, 0), min(stop - top, self._height)
            if first >= last:
                continue
            strip = cache(partial(self._images.read, top, top + self._height))
            for left, weights in self._across.items():
                window = self._kept.pop((top, left), None) or self._window(left, strip())
                for begin, end in window.spans(first, last):
                    part = window.read(begin, end)
                    part = part * (row_weights[begin:end, None] * weights).to(part)
                    if not total.numel():
                        total = part.new_zeros(*part.shape[:2], stop - start, self._images.shape[3])
                    rows = slice(top + begin - start, top + end - start)
                    total[:, :, rows, left : left + self._width] += part
                if self._keeps:
                    self._kept[top, left] = window
                del window  # before the next one is predicted
        return total

    def _window(self, left: int, strip: Tensor) -> Rows:
        return self._predict(strip[..., left : left + self._width])

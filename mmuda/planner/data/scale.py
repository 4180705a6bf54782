"""Choosing one pixel size for files that state theirs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

THINNEST = 3.5  # pixels; the resizing networks predict about one cell in so many
_WIDEST_FRAME = 1.5  # times the median target image
_ALIKE = 1.02

Size = tuple[int, int]
PixelSides = tuple[float, float] | None  # a pixel's height and width in metres


@dataclass(frozen=True)
class Scale:
    """The `pixel_size` and the `frame` of a `Scaling`."""

    pixel_size: float
    frame: Size

    @classmethod
    def of(
        cls,
        sizes: Mapping[str, Sequence[Size]],
        sides: Mapping[str, Sequence[PixelSides]],
        thinnest: float | None,
    ) -> Self | None:
        """The target's pixel size, or a finer one if the source's thinnest class needs it.

        It is None unless most files of each domain state theirs, and with no source, if they agree.

        Args:
            sizes, sides: of each image of the target and of any source.
            thinnest: the width of that class in the source's pixels.
        """
        stated = {role: [own for own in sides[role] if own] for role in sides}
        if not all(2 * len(stated[role]) > len(sizes[role]) for role in sizes):
            return None
        pixel_size = float(np.median(np.min(stated["target"], 1)))
        if "source" not in stated and np.max(stated["target"]) < _ALIKE * np.min(stated["target"]):
            return None
        if thinnest and "source" in stated:
            source = float(np.median(stated["source"]))
            pixel_size = min(pixel_size, source * max(thinnest / THINNEST, 1))
        own = {role: resampled(sizes[role], sides[role], pixel_size) for role in sizes}
        largest = np.max([size for role in own for size in own[role]], 0)
        height, width = np.minimum(largest, _WIDEST_FRAME * np.median(own["target"], 0))
        return cls(pixel_size, (round(height), round(width)))


def resampled(sizes: Sequence[Size], sides: Sequence[PixelSides], pixel_size: float) -> list[Size]:
    zooms = np.divide([own or (pixel_size, pixel_size) for own in sides], pixel_size)
    return [
        (height, width) for height, width in (sizes * zooms).round().clip(1).astype(int).tolist()
    ]

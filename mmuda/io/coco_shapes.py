"""Painting one image's COCO polygons and run-length codes into a mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools import mask as run_lengths

from mmuda.files import StrPath
from mmuda.io.drawn import new_layers
from mmuda.io.raster import require_size
from mmuda.utils.errors import UserError


@dataclass(frozen=True)
class CocoMask:
    """One image's annotations. It stands where a `MaskFormat` would."""

    name: str
    size: tuple[int, int]  # height, width
    shapes: Sequence[tuple[Any, int, Any]]  # annotation id, class id, segmentation
    background: int

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        """Where shapes overlap, the smaller is on top."""
        if page:
            raise UserError(f"{path} cannot label the stack {self.name}. Give it a stack of masks.")
        shapes, ids = self._largest_first(path), np.full(self.size[::-1], self.background, np.uint8)
        for runs, class_id in shapes:
            _paint(ids.ravel(), runs, class_id)
        return np.ascontiguousarray(ids.T)

    def layers(self, path: StrPath) -> dict[int, np.ndarray]:
        layers = new_layers(self.size[::-1])
        for number, (runs, class_id) in enumerate(self._largest_first(path), 1):
            _paint(layers[class_id].ravel(), runs, number)
        return {index: np.ascontiguousarray(own.T) for index, own in layers.items()}

    def _largest_first(self, path: StrPath) -> list[tuple[np.ndarray, int]]:
        require_size(f"{self.name} in {path}", *self.size[::-1])
        shapes = []
        for number, class_id, segmentation in self.shapes:
            try:
                shapes.append((self._runs(segmentation), class_id))
            except (IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
                raise UserError(
                    f"{path}: annotation {number} of {self.name} has no usable polygon or RLE "
                    f"({error}). Export the segmentations again."
                ) from error
        return sorted(shapes, key=lambda shape: -shape[0][1::2].sum())

    def _runs(self, segmentation: Any) -> np.ndarray:
        if not isinstance(segmentation, dict):
            segmentation = self._encoded(segmentation)
        if tuple(segmentation["size"]) != self.size:
            raise ValueError(f"its size is {segmentation['size']}, not {list(self.size)}")
        counts = segmentation["counts"]
        counts = counts.encode() if isinstance(counts, str) else counts
        runs = np.array(_unpacked(counts) if isinstance(counts, bytes) else counts, np.int64)
        if runs.sum() != self.size[0] * self.size[1] or runs.min() < 0:
            raise ValueError("its runs do not add up to the image")
        return runs

    def _encoded(self, segmentation: Any) -> Any:
        polygons = [np.array(points, float).ravel() for points in segmentation or ()]
        polygons = [points for points in polygons if len(points) >= 6]  # four numbers mean a box
        if not polygons:
            raise ValueError("it has no three points")
        if not all(len(p) % 2 == 0 and (abs(p) < 10 * max(self.size)).all() for p in polygons):
            raise ValueError("its points are no x, y pairs near the image")
        if all(p.max() <= 1 for p in polygons) and any((p % 1).any() for p in polygons):
            raise ValueError("its coordinates run from 0 to 1, and COCO's are in pixels")
        return run_lengths.merge(
            run_lengths.frPyObjects([p.tolist() for p in polygons], *self.size)
        )


def _paint(columns: np.ndarray, runs: np.ndarray, value: int) -> None:
    """Runs go down the columns, and every second one is inside the shape."""
    ends = runs.cumsum().tolist()
    for start, end in zip(ends[::2], ends[1::2], strict=False):
        columns[start:end] = value


def _unpacked(text: bytes) -> list[int]:
    """The runs in COCO's compressed form. pycocotools would decode a whole image for each shape.

    A character holds five bits of a signed number, and a sixth that says whether more follow. From
    the fourth run on, the number is the difference from the last run but one.
    """
    runs: list[int] = []
    number = bits = 0
    for character in text:
        code = character - ord("0")
        number, bits = number | (code & 0b11111) << bits, bits + 5
        if not code & 0b100000:
            signed = number - (1 << bits) if code & 0b10000 else number
            runs.append(signed + (runs[-2] if len(runs) > 2 else 0))
            number = bits = 0
    return runs

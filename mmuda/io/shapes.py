"""What masks hold beyond one class for each pixel: numbered objects, and classes that overlap."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import ndimage

from mmuda.files import StrPath
from mmuda.io.drawn import MaskReader
from mmuda.io.mask_pixels import read_pixels
from mmuda.io.masks import IGNORE, MaskFormat
from mmuda.io.placed_masks import PlacedMask
from mmuda.io.raster import upright
from mmuda.io.slice_labels import Slice

_RANGE = 50  # A class with so many mask values may have one for each object.
_LEAST_NUMBERS = 4  # in one class of one mask. Fewer values may be the parts of one object.


@dataclass(frozen=True)
class Shapes:
    """One image's labels.

    Attributes:
        ids: the flat mask, with the class that is on top at each pixel.
        numbers: for some classes, all their pixels, with a number for each shape and 0 elsewhere.
        are_drawn: whether they come from a format in which classes can overlap.
    """

    ids: np.ndarray
    numbers: Mapping[int, np.ndarray] = field(default_factory=dict)
    are_drawn: bool = False

    @classmethod
    def of_layers(cls, numbers: Mapping[int, np.ndarray], background: int) -> "Shapes":
        ids = np.full(next(iter(numbers.values())).shape, background, np.uint8)
        for index, own in numbers.items():
            ids[own > 0] = index
        return cls(ids, numbers, are_drawn=True)

    def of_class(self, index: int) -> np.ndarray:
        """Its `numbers`, or else 1 on its pixels."""
        return self.numbers[index] if index in self.numbers else (self.ids == index).view(np.uint8)

    def layers(self, classes: int) -> np.ndarray:
        """K×H×W, true on all the pixels of each class."""
        return np.stack([self.of_class(index) > 0 for index in range(classes)])

    def tells_objects_apart(self, count: int) -> bool:
        """Whether so many numbers in one class show that each is an object."""
        return count >= (2 if self.are_drawn else _LEAST_NUMBERS)

    def without(self, pixels: np.ndarray) -> "Shapes":
        numbers = {index: own * ~pixels for index, own in self.numbers.items()}
        return replace(self, ids=np.where(pixels, np.uint8(IGNORE), self.ids), numbers=numbers)

    def summed(self) -> np.ndarray:
        """The sum of each pixel's class ids, which no order of drawing changes."""
        total = self.ids.copy()
        for index, numbers in self.numbers.items():
            total[(numbers > 0) & (self.ids != index)] += index
        return total


def has_shapes(reader: Any) -> bool:
    """Whether its masks can hold more than `read` gives."""
    if isinstance(reader, Slice | PlacedMask):
        return has_shapes(reader.format)
    return bool(_numbered(reader)) if isinstance(reader, MaskFormat) else hasattr(reader, "layers")


def read_shapes(reader: Any, path: StrPath, page: int = 0) -> Shapes:
    if isinstance(reader, Slice):
        return read_shapes(reader.format, path, reader.number)
    ids = reader.read(path, page)
    if not has_shapes(reader):
        return Shapes(ids)
    form: Any = reader.format if isinstance(reader, PlacedMask) else reader

    def placed(other: MaskReader) -> np.ndarray:
        return (other if form is reader else replace(reader, format=other)).read(path, page)

    if isinstance(form, MaskFormat):
        stored = placed(_Stored({0: 0}, threshold=form.threshold, turn=form.turn))
        numbers = {index: (stored + 1) * (ids == index) for index in _numbered(form)}
        return Shapes(ids, {index: own for index, own in numbers.items() if _are_solid(own)})
    if form is not reader:
        path = (reader.files and reader.files[page]) or path
    numbers = form.layers(path)
    if form is not reader:
        numbers = {index: placed(_Layer(form, index)) for index in numbers}
    # A shape of the background, or of no class, cuts a hole into those that it is on top of.
    undrawn = (form.background, IGNORE)
    is_drawn = ~np.isin(ids, undrawn)
    return Shapes(ids, {i: own * is_drawn for i, own in numbers.items() if i not in undrawn}, True)


def _numbered(form: MaskFormat) -> list[int]:
    """The classes that have room for a value for each object."""
    if form.threshold is not None:
        return [1] if form.threshold < 1 else []
    counts = np.bincount([*form.values.values()], minlength=1)[:IGNORE]
    return [index for index in np.flatnonzero(counts >= _RANGE).tolist() if not form.colours]


def _are_solid(numbers: np.ndarray) -> bool:
    """The values of a blurred edge, or of a map of probabilities, lie in specks and thin lines."""
    if (every := len(np.unique(numbers[numbers > 0]))) < 2:
        return False
    is_inside = ndimage.minimum_filter(numbers, 3) == ndimage.maximum_filter(numbers, 3)
    return 2 * len(np.unique(numbers[is_inside & (numbers > 0)])) >= every


@dataclass(frozen=True)
class _Stored(MaskFormat):
    """Reads one number for each stored value or colour."""

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        channels = read_pixels(path, page, allow_lossy=bool(self.threshold)).channels
        numbers = channels[..., 0]
        if channels.dtype.kind == "f":  # Whole numbers are often saved as floats.
            numbers = np.nan_to_num(numbers).clip(0, 2**30)
        elif channels.shape[2] >= 3:
            numbers = channels[..., :3].astype(np.int64) @ [2**16, 2**8, 1] % (2**31 - 1)
        return np.ascontiguousarray(upright(numbers.astype(np.int32), self.turn))


@dataclass(frozen=True)
class _Layer:
    """Reads the numbers of one class's shapes."""

    format: Any
    index: int

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        numbers = self.format.layers(path).get(self.index)
        return np.zeros_like(self.format.read(path), np.int32) if numbers is None else numbers

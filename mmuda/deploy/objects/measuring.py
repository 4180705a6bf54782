"""Sizes, places and means of numbered objects, in any number of dimensions."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmuda.io.masks import IGNORE

Row = dict[str, Any]

_AXES, _EXTENTS = "xyz", ("width", "height", "depth")  # from an array's last axis to its first
_STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))  # down and across, to four of a pixel's neighbours


class Spacing(NamedTuple):
    """The length of a pixel along each of an array's axes."""

    lengths: Sequence[float]
    unit: str


class Measures:
    """Sums over the pixels of `count` objects. An array is added whole, or block by block."""

    def __init__(self, count: int, dimensions: int) -> None:
        size, self._dimensions, self._top = count + 1, dimensions, 0
        self._classes, self._areas = np.zeros(size, np.uint8), np.zeros(size, np.int64)
        self._intensities, self._confidences = np.zeros(size), np.zeros(size)
        self._places = np.zeros((dimensions, size), np.int64)
        self._first = np.full((dimensions, size), np.iinfo(np.int64).max)
        self._last = np.zeros((dimensions, size), np.int64)
        self._inner_steps = np.zeros((len(_STEPS), size), np.int64)
        self._row_above: np.ndarray | None = None
        self._class_areas = np.zeros(IGNORE + 1, np.int64)

    def add(
        self, labels: np.ndarray, ids: np.ndarray, intensity: np.ndarray, confidence: np.ndarray
    ) -> None:
        """The next block along the first axis. The four arrays have one shape."""
        inside = np.nonzero(labels)
        numbers = labels[inside].astype(np.intp)
        self._classes[numbers] = ids[inside]
        np.add.at(self._areas, numbers, 1)
        np.add.at(self._intensities, numbers, intensity[inside].astype(float))
        np.add.at(self._confidences, numbers, confidence[inside].astype(float))
        for axis, places in enumerate((inside[0] + self._top, *inside[1:])):
            np.add.at(self._places[axis], numbers, places)
            np.minimum.at(self._first[axis], numbers, places)
            np.maximum.at(self._last[axis], numbers, places)
        if self._dimensions == 2:
            self._count_inner_steps(labels)
        self._class_areas += np.bincount(ids.ravel(), minlength=IGNORE + 1)
        self._top += len(labels)

    def reorder(self, axes: Sequence[tuple[int, bool]], shape: Sequence[int]) -> None:
        """Move each axis of a volume of that shape to a new place, and perhaps reverse it."""
        for axis, (_, is_flipped) in enumerate(axes):
            if is_flipped:
                end = shape[axis] - 1
                self._places[axis] = end * self._areas - self._places[axis]
                self._first[axis], self._last[axis] = (
                    end - self._last[axis],
                    end - self._first[axis],
                )
        order = np.argsort([place for place, _ in axes])
        self._places, self._first, self._last = (
            x[order] for x in (self._places, self._first, self._last)
        )

    def objects(self, classes: Sequence[str], spacing: Spacing | None = None) -> Iterator[Row]:
        """A row for each object. The first pixel's centre is at 0."""
        areas = self._areas[1:]
        columns = {
            "object": np.arange(len(areas)) + 1,
            "class": np.array(classes, object)[self._classes[1:]],
            **{name: own.round(2) for name, own in self._geometry([1] * self._dimensions).items()},
            "mean_intensity": _significant(self._intensities[1:] / areas),
            "confidence": (self._confidences[1:] / areas).round(4),
        }
        if spacing:
            columns["unit"] = np.full(len(areas), spacing.unit)
            for name, own in self._geometry(spacing.lengths).items():
                columns[self._physical(name)] = _significant(own)
        for row in zip(*(own.tolist() for own in columns.values()), strict=True):
            yield dict(zip(columns, row, strict=True))

    def summary(
        self, classes: Sequence[str], counted: Sequence[int], spacing: Spacing | None = None
    ) -> Iterator[Row]:
        """A row for each class id in `counted`. Its fraction is of the pixels that have data."""
        counts = np.bincount(self._classes[1:], minlength=len(classes))
        total = max(int(self._class_areas[:IGNORE].sum()), 1)
        for index in counted:
            area = int(self._class_areas[index])
            row = {"class": classes[index], "count": int(counts[index]), "area": area}
            row["fraction"] = float(f"{area / total:.6g}")
            if spacing:
                size = float(f"{area * math.prod(spacing.lengths):.7g}")
                row |= {"unit": spacing.unit, self._physical("area"): size}
            yield row

    def _physical(self, name: str) -> str:
        return f"physical_{'volume' if (name, self._dimensions) == ('area', 3) else name}"

    def _geometry(self, lengths: Sequence[float]) -> dict[str, np.ndarray]:
        scale, areas = np.array(lengths)[:, None], self._areas[1:]
        first, last = self._first[:, 1:], self._last[:, 1:]
        columns = {"area": areas * math.prod(lengths)}
        for prefix, names, values in (
            ("centroid", _AXES, self._places[:, 1:] / areas),
            ("box", _AXES, first),
            ("box", _EXTENTS, last - first + 1),
        ):
            for name, own in zip(names, (values * scale)[::-1], strict=False):
                columns[f"{prefix}_{name}"] = own
        if self._dimensions == 2:
            columns["perimeter"] = self._perimeters(*lengths)
        return columns

    def _count_inner_steps(self, labels: np.ndarray) -> None:
        above = np.zeros_like(labels[:1]) if self._row_above is None else self._row_above
        rows, (height, width) = np.pad(np.vstack([above, labels]), ((0, 0), (1, 1))), labels.shape
        for counts, (down, across) in zip(self._inner_steps, _STEPS, strict=True):
            before = rows[1 - down :, 1 - across :][:height, :width]
            np.add.at(counts, labels[(labels > 0) & (labels == before)].astype(np.intp), 1)
        self._row_above = labels[-1:]

    def _perimeters(self, height: float, width: float) -> np.ndarray:
        """By Crofton's formula, from how often lines in four directions leave each object.

        scikit-image's `perimeter_crofton` gives the same, but needs square pixels and each object
        whole in memory.
        """
        slope = math.atan2(height, width)
        angles = np.array([slope, math.pi / 2 - slope, math.pi / 4, math.pi / 4])
        gaps = height * width / np.hypot(*(np.array(_STEPS) * (height, width)).T)
        return (angles * gaps) @ (self._areas - self._inner_steps)[:, 1:]


def _significant(values: np.ndarray) -> np.ndarray:
    return np.array([float(f"{value:.7g}") for value in values.tolist()])

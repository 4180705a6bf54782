"""Turning shapes into the labels of a `LabelTable`."""

import math
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from skimage.measure import label

from mmuda.io.masks import IGNORE
from mmuda.io.shapes import Shapes
from mmuda.utils.label_table import Label, LabelTable

_OF_RADIUS = 0.4  # A rim takes this much of its object's inner radius, and so leaves it a core.
_OF_SIDE, _WIDTHS = 0.012, (3, 12)  # It takes no more than this of the image, within these pixels.


def label_map(shapes: Shapes, table: LabelTable) -> np.ndarray:
    """H×W label ids. A combination that the table lacks is IGNORE."""
    codes, found = combinations(shapes, table.classes, table.rimmed, table.overlaps)
    known = {frozenset(planes): index for index, planes in enumerate(table.labels)}
    return np.array([known.get(frozenset(planes), IGNORE) for planes in found], np.uint8)[codes]


def combinations(
    shapes: Shapes, classes: int, rimmed: Sequence[int], overlaps: bool
) -> tuple[np.ndarray, list[Label]]:
    """An index for each pixel, and the planes that each index stands for. Some may be unused."""
    planes: dict[int, np.ndarray] = {}
    if overlaps:
        planes = {i: (own > 0) & (shapes.ids != i) for i, own in shapes.numbers.items()}
    for index in rimmed:
        numbers = shapes.of_class(index)
        planes[classes + index] = rims(numbers if overlaps else numbers * (shapes.ids == index))
    return _coded(shapes.ids, classes, planes)


def rims(numbers: np.ndarray) -> np.ndarray:
    """The band along the inside of each object's outline. The image's own edge is no outline."""
    if not (is_edge := (numbers > 0) & beside_another(numbers)).any():
        return is_edge
    objects, count = label(numbers, return_num=True)
    depths = 1 + cv2.distanceTransform((~is_edge).view(np.uint8), cv2.DIST_L2, 5)
    inside, radii = objects > 0, np.zeros(count + 1, np.float32)
    np.maximum.at(radii, objects[inside], depths[inside])
    widest = np.clip(_OF_SIDE * math.sqrt(numbers.size), *_WIDTHS)
    widths = np.where(radii > 1, (_OF_RADIUS * radii).clip(1, widest), 0)
    return np.asarray(depths <= widths[objects])


def beside_another(numbers: np.ndarray, but: int | None = None) -> np.ndarray:
    """The pixels that share a side with one of another number, other than `but`."""
    found = np.zeros(numbers.shape, bool)
    for own, marks in ((numbers, found), (numbers.T, found.T)):
        differs = own[1:] != own[:-1]
        if but is not None:
            differs &= (own[1:] != but) & (own[:-1] != but)
        marks[1:] |= differs
        marks[:-1] |= differs
    return found


def _coded(
    ids: np.ndarray, classes: int, planes: Mapping[int, np.ndarray]
) -> tuple[np.ndarray, list[Label]]:
    codes = ids.astype(np.int32)
    found: list[Label] = [(index,) if index < classes else () for index in range(IGNORE + 1)]
    for plane, where in planes.items():
        before, which = np.unique(codes[where], return_inverse=True)
        codes[where] = len(found) + which
        found += [(*found[code], plane) for code in before.tolist()]
    return codes, found

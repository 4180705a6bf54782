"""Showing a mask on its image."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmuda.io.masks import IGNORE
from mmuda.io.names import foreground, is_background

_TINT = 0.25  # of a class's colour, within its outline
_SIDE_PER_LINE = 1000  # An outline is one pixel wide for so many pixels of the longer side.


def object_classes(classes: Sequence[str]) -> list[int]:
    """The ids of all classes but a background: the one that is named so, or the first of two."""
    has_background = len(classes) == 2 or any(map(is_background, classes))
    return foreground(classes) if has_background else list(range(len(classes)))


def outlined(
    image: np.ndarray, ids: np.ndarray, palette: Sequence[Sequence[int]], classes: Sequence[str]
) -> np.ndarray:
    """The RGB image with its objects tinted and outlined. Ignored pixels turn dark."""
    ids, shown = ids.astype(np.uint8, copy=False), object_classes(classes)
    colours = np.zeros((IGNORE + 1, 3), np.uint8)
    colours[: len(palette)] = palette
    is_object = np.isin(np.arange(IGNORE + 1), shown)[ids]
    side = 1 + 2 * max(round(max(ids.shape) / _SIDE_PER_LINE), 1)
    is_edge = cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8)) > 0
    painted = colours[ids]
    tinted = cv2.addWeighted(np.ascontiguousarray(image), 1 - _TINT, painted, _TINT, 0)
    np.copyto(painted, tinted, where=~is_edge[..., None])
    np.copyto(painted, image, where=~is_object[..., None])
    painted[ids == IGNORE] //= 2
    return painted

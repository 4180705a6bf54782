"""Colours for classes that have none."""

import colorsys
from collections.abc import Sequence

import numpy as np

from mmuda.io.masks import IGNORE, Colour

_GOLDEN = 0.618034  # each step round the hue circle lands in the widest gap


def palette_for(classes: Sequence[str]) -> list[Colour]:
    shades = (
        colorsys.hsv_to_rgb((0.6 + index * _GOLDEN) % 1, 0.85, 255 - 60 * (index % 3))
        for index in range(len(classes))
    )
    return [(round(r), round(g), round(b)) for r, g, b in shades]


def overlay(image: np.ndarray, ids: np.ndarray, palette: Sequence[Sequence[int]]) -> np.ndarray:
    """The RGB image with its classes painted over it. Ignored pixels turn dark."""
    colours = np.zeros((IGNORE + 1, 3), np.uint8)
    colours[: len(palette)] = palette
    return image // 2 + (colours // 2)[ids]

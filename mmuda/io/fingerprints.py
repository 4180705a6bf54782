"""Knowing an image by its pixels, whatever file they are saved in."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from mmuda.io.raster import Raster

_BLOCK = 8  # JPEG keeps the mean brightness of each block of this side nearly as it is.
_CELLS = 12  # that a sketch has along each side
_LEAST_BLOCKS = 4  # along each side. Smaller images are too easily alike.
_LEAST_CONTRAST = 4  # grey levels between blocks, likewise
_RINGING = 0.06  # of an edge's contrast, which a block may gain or lose where values are clipped
ROUNDING = 1.0  # grey levels that converting colours adds to a compression's loss


@dataclass(frozen=True)
class Fingerprint:
    """Of pixels without their alpha band.

    Attributes:
        digest: the same for every lossless copy, in grey or in three equal bands.
        size: the height and width.
        is_blank: whether all pixels are alike. Such an image may well recur.
        sketch: the darkest and the brightest block in each cell of a grid, for 8-bit pictures.
        loss: how far its file's compression may have moved a block's brightness.
    """

    digest: str
    size: tuple[int, int]
    is_blank: bool = False
    sketch: bytes = b""
    loss: float = 0

    @classmethod
    def of(cls, parts: Sequence[np.ndarray], loss: float = 0, sketched: bool = True) -> Self:
        """`parts` are the pixels, or strips that stand for a huge scene."""
        parts = [as_grey_if_grey(part) for part in parts]
        is_blank = all((rows == part[0, 0]).all() for part in parts for rows in _quickly(part))
        sketch = _sketch(parts[0]) if sketched and len(parts) == 1 else b""
        return cls(pixel_digest(parts).hex()[:16], parts[0].shape[:2], is_blank, sketch, loss)


def without_alpha(stored: np.ndarray, raster: Raster) -> np.ndarray:
    """As they are compared: floats that were made from bytes are those bytes again."""
    pixels = stored[..., : raster.bands - raster.has_alpha]
    return np.rint(pixels * 255).astype(np.uint8) if is_divided_by_255(pixels) else pixels


def is_divided_by_255(pixels: np.ndarray) -> bool:
    """Whether these are bytes as torchvision's `ToTensor` gives them."""
    return pixels.dtype.kind == "f" and all(
        0 <= rows.min() <= rows.max() <= 1 and np.abs(rows * 255 - np.rint(rows * 255)).max() < 1e-3
        for rows in _quickly(pixels)
    )


def pixel_digest(parts: Sequence[np.ndarray]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part).data)
    return digest.digest()


def as_grey_if_grey(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[2] != 3:
        return pixels
    is_grey = all((rows == rows[..., :1]).all() for rows in _quickly(pixels))
    return pixels[..., :1] if is_grey else pixels


def _quickly(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few rows and then all, for a test that most images fail at once."""
    return pixels[:: len(pixels) // 8 + 1], pixels


def sketch_gaps(sketches: np.ndarray, sketch: bytes) -> np.ndarray:
    """The largest difference, in grey levels, between a sketch and each row of `sketches`."""
    own = np.frombuffer(sketch, np.uint8)
    return (np.maximum(sketches, own) - np.minimum(sketches, own)).max(-1)


def is_same_picture(first: np.ndarray, second: np.ndarray, loss: float) -> bool:
    """Whether two pictures with no alpha band are one, but for a compression of this `loss`."""
    if first.shape[:2] != second.shape[:2]:
        return False
    if np.array_equal(as_grey_if_grey(first), as_grey_if_grey(second)):
        return True
    if not (loss and _sketch(first) and _sketch(second)):
        return False
    (darkest, brightest), (other_darkest, other_brightest) = map(_extremes_nearby, (first, second))
    is_clipped = (np.minimum(darkest, other_darkest) == 0).any(2)
    is_clipped |= (np.maximum(brightest, other_brightest) == 255).any(2)
    contrast = np.minimum((brightest - darkest).max(2), (other_brightest - other_darkest).max(2))
    allowed = loss + ROUNDING + _RINGING * contrast * is_clipped
    return bool((np.abs(_blocks(first) - _blocks(second)) <= allowed).all())


def _extremes_nearby(picture: np.ndarray) -> list[np.ndarray]:
    """Each band's lowest and highest value in and around each block."""
    height, width = (side // _BLOCK * _BLOCK for side in picture.shape[:2])
    centres = np.s_[_BLOCK // 2 : height : _BLOCK, _BLOCK // 2 : width : _BLOCK]
    picture, kernel = np.ascontiguousarray(picture), np.ones((4 * _BLOCK, 4 * _BLOCK), np.uint8)
    return [np.atleast_3d(spread(picture, kernel)[centres]) for spread in (cv2.erode, cv2.dilate)]


def _sketch(pixels: np.ndarray) -> bytes:
    """Extremes notice a small object in a large cell, where a mean would not."""
    is_picture = pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3)
    if not is_picture or min(pixels.shape[:2]) < _LEAST_BLOCKS * _BLOCK:
        return b""
    blocks = _blocks(pixels)
    if np.ptp(blocks) < _LEAST_CONTRAST:
        return b""
    rows, columns = (np.unique(np.arange(_CELLS) * side // _CELLS) for side in blocks.shape)
    extremes = [
        extreme.reduceat(extreme.reduceat(blocks, rows, 0), columns, 1)
        for extreme in (np.minimum, np.maximum)
    ]
    return np.round(extremes).astype(np.uint8).tobytes()


def _blocks(picture: np.ndarray) -> np.ndarray:
    """The mean brightness of each whole block."""
    height, width = (side // _BLOCK for side in picture.shape[:2])
    whole = np.ascontiguousarray(picture[: height * _BLOCK, : width * _BLOCK])
    grey = cv2.cvtColor(whole, cv2.COLOR_RGB2GRAY) if whole.shape[2] == 3 else whole[..., 0]
    return cv2.resize(grey.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)

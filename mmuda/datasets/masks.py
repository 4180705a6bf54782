"""Reading mask files into class ids."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from mmuda.datasets.images import decode_unchanged, open_upright
from mmuda.errors import UserError, some
from mmuda.files import StrPath

IGNORE = 255
MAX_CLASSES = 255  # class ids are bytes, and one value means "ignore"
_UNKNOWN = -1

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class MaskFormat:
    """What the values in a data set's masks mean.

    Attributes:
        values: class id, or IGNORE, of each mask value.
        colours: the same for masks that are painted.
        ignore_others: values that are not listed are ignored, instead of being an error.
        red_16_bit: the value is the red channel of a 16-bit PNG, as in SYNTHIA.
    """

    values: Mapping[int, int]
    colours: Mapping[Colour, int] | None = None
    ignore_others: bool = False
    red_16_bit: bool = False

    def read(self, path: StrPath) -> np.ndarray:
        """H×W uint8 class ids, with IGNORE where there is no label."""
        image, is_deep = _open(path)
        if self.colours:
            return _colours_to_ids(path, image, self.colours)
        if image.mode == "P" and not self.ignore_others and self._means_its_greys(path, image):
            image = image.convert("L")
        raw = _red_16_bit(path) if self.red_16_bit else _values(path, image, is_deep)
        ids = cv2.LUT(raw, self._table[:256]) if raw.dtype == np.uint8 else self._table[raw]
        if ids.min() == _UNKNOWN:
            raise UserError(
                f"{path} has the value {some(np.unique(raw[ids == _UNKNOWN]))}, which is neither "
                f"a class nor ignored. Known values: {some(sorted(self.values), 25)}. Give it a "
                "class in the classes file, or pass it to --ignore."
            )
        return ids.astype(np.uint8)

    @cached_property
    def _table(self) -> np.ndarray:
        table = np.full(2**16, IGNORE if self.ignore_others else _UNKNOWN, np.int16)
        table[list(self.values)] = list(self.values.values())
        return table

    def _means_its_greys(self, path: StrPath, image: Image.Image) -> bool:
        """PNG optimisers turn a grey mask into a palette of its greys, with new indices."""
        indices = np.flatnonzero(image.histogram())
        palette = np.resize(image.getpalette() or [0], (256, 3))[indices]
        by_index, by_grey = self._table[indices], self._table[palette[:, 0]]
        if np.ptp(palette, axis=1).any() or _UNKNOWN in by_grey or len({*by_grey}) < len(indices):
            return False
        if _UNKNOWN in by_index:
            return True
        if (by_grey != by_index)[by_grey != IGNORE].any():
            raise UserError(
                f"{path} has the palette indices {some(indices)} for the greys "
                f"{some(palette[:, 0])}, and either could be the classes. Save it as a grey PNG."
            )
        return False


def read_values(path: StrPath) -> np.ndarray:
    """The numbers stored in a mask: grey levels or palette indices, never palette colours."""
    return _values(path, *_open(path))


def _open(path: StrPath) -> tuple[Image.Image, bool]:
    image, is_deep = open_upright(path, "mask")
    if image.format in ("JPEG", "MPO"):
        raise UserError(f"{path} is a JPEG, which alters values. Export masks again as PNG.")
    if image.mode in ("RGBA", "LA"):
        *colour, alpha = np.moveaxis(np.asarray(image), -1, 0)
        if np.ptp(alpha) and not np.ptp(colour, axis=(1, 2)).any():
            raise UserError(f"{path} has its shapes in transparency alone. Save that as grey.")
    return image, is_deep


def _values(path: StrPath, image: Image.Image, is_deep: bool) -> np.ndarray:
    raw = np.asarray(image)
    if image.mode in ("RGB", "RGBA", "LA"):
        channels = (decode_unchanged(path) if is_deep else np.asarray(image.convert("RGB")))[
            ..., :3
        ]
        if (channels != channels[..., :1]).any():
            raise UserError(
                f"{path} is a colour image, where a mask of numbers is expected. Use the original "
                "label files; for masks of your own, list `name R G B` in the classes file."
            )
        raw = channels[..., 0]
    if raw.dtype == bool:
        return raw.astype(np.uint8)
    if raw.ndim != 2 or raw.dtype.kind == "f" or raw.min() < 0 or raw.max() >= 2**16:
        raise UserError(f"{path} ({image.mode}) is no mask: save whole numbers from 0 to 65535.")
    return raw


def _red_16_bit(path: StrPath) -> np.ndarray:
    pixels = decode_unchanged(path)
    if pixels.dtype != np.uint16 or pixels.shape[2] < 3:
        raise UserError(f"{path} is not a 16-bit three-channel PNG. Use GT/LABELS as downloaded.")
    return pixels[..., 2]  # OpenCV's order is BGR


def _colours_to_ids(path: StrPath, image: Image.Image, colours: Mapping[Colour, int]) -> np.ndarray:
    rgb = np.asarray(image.convert("RGBA"), np.int32)[..., :3]
    packed = rgb @ np.array([2**16, 2**8, 1], np.int32)
    codes, where = np.unique(packed, return_inverse=True)
    found = [(code >> 16, code >> 8 & 255, code & 255) for code in codes.tolist()]
    if unknown := [colour for colour in found if colour not in colours]:
        raise UserError(
            f"{path} has the colour {some(unknown)}, which no class has. Add it to the classes "
            "file; if edges are blended, export the masks without smoothing."
        )
    return np.array([colours[colour] for colour in found], np.uint8)[where].reshape(packed.shape)

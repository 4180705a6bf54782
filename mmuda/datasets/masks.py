"""Reading mask files into class ids."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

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
        if self.colours:
            return _colours_to_ids(path, self.colours)
        raw = _read_red_16_bit(path) if self.red_16_bit else read_values(path)
        ids = cv2.LUT(raw, self._table[:256]) if raw.dtype == np.uint8 else self._table[raw]
        if ids.min() == _UNKNOWN:
            raise UserError(
                f"{path} has the value {some(np.unique(raw[ids == _UNKNOWN]))}, which is neither "
                f"a class nor ignored. Known values: {some(sorted(self.values), 25)}."
            )
        return ids.astype(np.uint8)

    @cached_property
    def _table(self) -> np.ndarray:
        table = np.full(2**16, IGNORE if self.ignore_others else _UNKNOWN, np.int16)
        table[list(self.values)] = list(self.values.values())
        return table


def read_values(path: StrPath) -> np.ndarray:
    """The numbers stored in a mask: grey levels or palette indices, never palette colours."""
    image = _open(path)
    if image.mode in ("RGB", "RGBA", "LA"):
        # Pillow would keep only the high byte of 16-bit channels.
        channels = _decode_unchanged(path)[..., :3]
        if (channels != channels[..., :1]).any():
            raise UserError(
                f"{path} is a colour image, where a mask of numbers is expected. Use the original "
                "label files; for masks of your own, list `name R G B` in the classes file."
            )
        raw = channels[..., 0]
    else:
        raw = np.asarray(image)
    if raw.dtype == bool:
        return raw.astype(np.uint8)
    if raw.ndim != 2 or raw.dtype.kind == "f" or raw.min() < 0 or raw.max() >= 2**16:
        raise UserError(f"{path} ({image.mode}) is no mask: save whole numbers from 0 to 65535.")
    return raw


def write_mask(path: Path, ids: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(ids.astype(np.uint8)).save(path)


def _open(path: StrPath) -> Image.Image:
    try:
        with Image.open(path) as image:
            image.load()
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read the mask {path}: {error}") from error
    if image.format in ("JPEG", "MPO"):
        raise UserError(f"{path} is a JPEG, which alters values. Export masks again as PNG.")
    return image


def _decode_unchanged(path: StrPath) -> np.ndarray:
    encoded = np.fromfile(path, np.uint8)
    pixels = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED) if encoded.size else None
    if pixels is None:
        raise UserError(f"Cannot read the mask {path}: it is damaged or not an image.")
    return pixels


def _read_red_16_bit(path: StrPath) -> np.ndarray:
    pixels = _decode_unchanged(path)
    if pixels.dtype != np.uint16 or pixels.ndim != 3:
        raise UserError(f"{path} is not a 16-bit three-channel PNG. Use GT/LABELS as downloaded.")
    return pixels[..., 2]  # OpenCV's order is BGR


def _colours_to_ids(path: StrPath, colours: Mapping[Colour, int]) -> np.ndarray:
    rgb = np.asarray(_open(path).convert("RGB"), np.int32)
    packed = rgb @ np.array([2**16, 2**8, 1], np.int32)
    codes, where = np.unique(packed, return_inverse=True)
    found = [(code >> 16, code >> 8 & 255, code & 255) for code in codes.tolist()]
    if unknown := [colour for colour in found if colour not in colours]:
        raise UserError(
            f"{path} has the colour {some(unknown)}, which no class has. Add it to the classes "
            "file; if edges are blended, export the masks without smoothing."
        )
    return np.array([colours[colour] for colour in found], np.uint8)[where].reshape(packed.shape)

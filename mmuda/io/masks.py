"""Reading mask files into class ids."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from mmuda.files import StrPath
from mmuda.io.pictures import decode_unchanged, open_upright
from mmuda.io.raster import explaining_unreadable, require_size
from mmuda.io.rasters import open_raster
from mmuda.io.tiffs import Tiff
from mmuda.utils.errors import UserError, some

IGNORE = 255
MAX_CLASSES = 255  # class ids are bytes, and one value means "ignore"
_UNKNOWN = -1
_MANY_LEVELS = 8  # So many unknown values in a mask of two classes look like blurred edges.

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class MaskFormat:
    """What the values in a data set's masks mean. NaN and a file's own no-data value are ignored.

    Attributes:
        values: class id, or IGNORE, of each mask value.
        colours: the same for masks that are painted.
        ignore_others: values that are not listed are ignored, instead of being an error.
        red_16_bit: the value is the red channel of a 16-bit PNG, as in SYNTHIA.
        threshold: values above it are class 1 and the others class 0, unless they are ignored.
    """

    values: Mapping[int, int]
    colours: Mapping[Colour, int] | None = None
    ignore_others: bool = False
    red_16_bit: bool = False
    threshold: float | None = None

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        """H×W uint8 class ids, with IGNORE where there is no label."""
        if self.colours:
            return _colours_to_ids(path, _open(path, page)[0], self.colours)
        raw = _red_16_bit(path) if self.red_16_bit else read_values(path, page, self)
        ids = self._looked_up(raw) if self.threshold is None else self._cut(path, raw)
        if raw.dtype.kind == "f":
            ids[np.isnan(raw)] = IGNORE
        if (nodata := open_raster(path, "mask").nodata) is not None and nodata not in self.values:
            ids[raw == nodata] = IGNORE
        if ids.min() == _UNKNOWN:
            raise self._unknown_values(path, np.unique(raw[ids == _UNKNOWN]))
        return ids.astype(np.uint8)

    @cached_property
    def _table(self) -> np.ndarray:
        table = np.full(2**16 + 1, IGNORE if self.ignore_others else _UNKNOWN, np.int16)
        listed = {value: index for value, index in self.values.items() if 0 <= value < 2**16}
        table[list(listed)] = list(listed.values())
        return table

    def _looked_up(self, raw: np.ndarray) -> np.ndarray:
        if raw.dtype == np.uint8:
            return cv2.LUT(raw, self._table[:256])
        with np.errstate(invalid="ignore"):
            index = raw.astype(np.uint16)
        ids = np.where(index == raw, self._table[index], self._table[-1])
        for value in [value for value in self.values if not 0 <= value < 2**16]:
            ids[raw == value] = self.values[value]
        return ids

    def _cut(self, path: StrPath, raw: np.ndarray) -> np.ndarray:
        assert self.threshold is not None
        ignored = np.isin(raw, [value for value, index in self.values.items() if index == IGNORE])
        if 0 < self.threshold < 1 and raw.dtype.kind != "f" and (raw[~ignored] > 1).any():
            raise UserError(
                f"{path} has whole values up to {raw.max()}, and --mask-threshold "
                f"{self.threshold:g} is in those units. For halfway, give {raw.max() // 2}."
            )
        return np.where(ignored, np.int16(IGNORE), raw > self.threshold)

    def _unknown_values(self, path: StrPath, unknown: np.ndarray) -> UserError:
        cure = "Give it a class in the classes file, or pass it to --ignore."
        if len(unknown) >= _MANY_LEVELS or (unknown % 1).any():
            cure = (
                "If edges are blurred, resize masks by nearest neighbour or, for two classes, pass "
                f"--mask-threshold {0.5 if unknown.max() <= 1 else 127}. If each object has a "
                "number of its own, pass --mask-threshold 0."
            )
        return UserError(
            f"{path} has the value {some(f'{value:g}' for value in unknown)}, which is neither a "
            f"class nor ignored. Known values: {some(sorted(self.values), 25)}. {cure}"
        )

    def means_its_greys(self, path: StrPath, image: Image.Image) -> bool:
        """PNG optimisers turn a grey mask into a palette of its greys, with new indices."""
        indices = np.flatnonzero(image.histogram())
        palette = np.resize(image.getpalette() or [0], (256, 3))[indices]
        if self.ignore_others or np.ptp(palette, axis=1).any():
            return False
        if self.threshold is not None:
            return True
        by_index, by_grey = self._table[indices], self._table[palette[:, 0]]
        if _UNKNOWN in by_grey or len({*by_grey}) < len(indices):
            return False
        if _UNKNOWN in by_index:
            return True
        if (by_grey != by_index)[by_grey != IGNORE].any():
            raise UserError(
                f"{path} has the palette indices {some(indices)} for the greys "
                f"{some(palette[:, 0])}, and either could be the classes. Save it as a grey PNG."
            )
        return False


def read_values(path: StrPath, page: int = 0, form: MaskFormat | None = None) -> np.ndarray:
    """The numbers stored in a mask: grey levels or palette indices, never palette colours."""
    raster = open_raster(path, "mask")
    if page >= raster.pages:
        raise UserError(f"{path} has no page {page + 1}. Give a stack a mask for each page.")
    if isinstance(raster, Tiff) and not (raster.is_painted and raster.pages == 1):
        require_size(path, raster.width, raster.height)
        with explaining_unreadable(path, "mask"):
            channels = raster.stored(page)
    else:
        image, is_deep = _open(path, page, form is not None and form.threshold is not None)
        if image.mode == "P" and form and form.means_its_greys(path, image):
            image = image.convert("L")
        channels = raster.read(page) if is_deep else np.atleast_3d(np.asarray(image))
    if raster.has_alpha and channels.shape[2] > 1:
        channels = _without_alpha(path, channels)
    if channels.shape[2] > 1 and (channels != channels[..., :1]).any():
        raise UserError(
            f"{path} is a colour image, where a mask of numbers is expected. Use the original "
            "label files; for masks of your own, list `name R G B` in the classes file."
        )
    return channels[..., 0].astype(np.uint8) if channels.dtype == bool else channels[..., 0]


def _open(path: StrPath, page: int, allow_jpeg: bool = False) -> tuple[Image.Image, bool]:
    image, is_deep = open_upright(path, "mask", page)
    if image.format in ("JPEG", "MPO") and not allow_jpeg:
        raise UserError(
            f"The mask {path} is a JPEG, which alters values. Export masks again as PNG or, for "
            "two classes, pass --mask-threshold 127."
        )
    return image, is_deep


def _without_alpha(path: StrPath, channels: np.ndarray) -> np.ndarray:
    if np.ptp(channels[..., -1]) and not np.ptp(channels[..., :-1], axis=(0, 1)).any():
        raise UserError(f"{path} has its shapes in transparency alone. Save that as grey.")
    return channels[..., :-1]


def _red_16_bit(path: StrPath) -> np.ndarray:
    open_raster(path, "mask")  # It names a file that is missing, damaged or too large.
    pixels = decode_unchanged(path)
    if pixels.dtype != np.uint16 or pixels.shape[2] < 3:
        raise UserError(f"{path} is not a 16-bit three-channel PNG. Use GT/LABELS as downloaded.")
    return pixels[..., 2]  # OpenCV's order is BGR


def _colours_to_ids(path: StrPath, image: Image.Image, colours: Mapping[Colour, int]) -> np.ndarray:
    rgb = _without_alpha(path, np.asarray(image.convert("RGBA"), np.int32))
    packed = rgb @ np.array([2**16, 2**8, 1], np.int32)
    codes, where = np.unique(packed, return_inverse=True)
    found = [(code >> 16, code >> 8 & 255, code & 255) for code in codes.tolist()]
    if unknown := [colour for colour in found if colour not in colours]:
        raise UserError(
            f"{path} has the colour {some(unknown)}, which no class has. Add it to the classes "
            "file; if edges are blended, export the masks without smoothing."
        )
    return np.array([colours[colour] for colour in found], np.uint8)[where].reshape(packed.shape)

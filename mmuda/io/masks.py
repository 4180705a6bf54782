"""Reading mask files into class ids."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mmuda.files import StrPath
from mmuda.io.mask_pixels import MaskPixels, read_pixels
from mmuda.io.pictures import decode_unchanged
from mmuda.io.raster import upright
from mmuda.io.rasters import open_raster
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
        transparent: class id, or IGNORE, of transparent pixels. By default their values count.
        cut_out: opaque pixels are class 1 and transparent ones class 0, whatever their values.
        turn: an EXIF orientation that the mask lacks.
    """

    values: Mapping[int, int]
    colours: Mapping[Colour, int] | None = None
    ignore_others: bool = False
    red_16_bit: bool = False
    threshold: float | None = None
    transparent: int | None = None
    cut_out: bool = False
    turn: int = 1

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        """H×W uint8 class ids, with IGNORE where there is no label."""
        if self.red_16_bit:
            pixels = MaskPixels(_red_16_bit(path)[..., None])
        else:
            pixels = read_pixels(path, page, allow_lossy=bool(self.threshold))
            if pixels.palette is not None:
                self._refuse_doubtful_greys(path, pixels)
        ids = self.ids(path, self.as_meant(pixels))
        return np.ascontiguousarray(upright(ids, self.turn))

    def as_meant(self, pixels: MaskPixels) -> MaskPixels:
        """As they are shown, if the classes are told apart by that and not by what is stored."""
        is_white = pixels.is_bilevel and (self.threshold or 0) >= 1
        return pixels.shown() if self.colours or is_white or self._means_greys(pixels) else pixels

    def ids(self, path: StrPath, pixels: MaskPixels) -> np.ndarray:
        """`pixels` are those that `as_meant` gives."""
        if self.cut_out and pixels.alpha is not None:
            return (pixels.alpha > pixels.alpha.max() / 2).astype(np.uint8)
        raw = _packed(pixels.channels) if self.colours else self.numbers(path, pixels)
        if self.colours:
            codes, where = np.unique(raw, return_inverse=True)
            found = [self.colours.get(_colour(code), _UNKNOWN) for code in codes.tolist()]
            ids = np.array(found, np.int16)[where].reshape(raw.shape)
        else:
            ids = self._looked_up(raw) if self.threshold is None else self._cut(path, raw)
        if raw.dtype.kind == "f":
            ids[np.isnan(raw)] = IGNORE
        if pixels.nodata is not None and pixels.nodata not in self.values:
            is_empty = (pixels.channels == pixels.nodata).all(2)
            is_claimed = self.colours or (self.threshold is not None and pixels.nodata == 0)
            ids[is_empty & (ids == _UNKNOWN) if is_claimed else is_empty] = IGNORE
        if pixels.alpha is not None and self.transparent is not None:
            ids[pixels.alpha == 0] = self.transparent
        if pixels.gaps is not None:
            ids[pixels.gaps] = IGNORE
        if ids.min() == _UNKNOWN:
            raise self._unknown_values(path, np.unique(raw[ids == _UNKNOWN]))
        return ids.astype(np.uint8)

    def numbers(self, path: StrPath, pixels: MaskPixels) -> np.ndarray:
        """H×W grey levels or palette indices."""
        channels, alpha = pixels.channels, pixels.alpha
        is_flat = alpha is not None and alpha.any() and (channels == channels[0, 0]).all()
        if is_flat and self.transparent is None:
            raise UserError(f"{path} has its shapes in transparency alone. Save that as grey.")
        if pixels.is_grey or self.is_in_red(pixels):
            return channels[..., 0]
        if self.threshold == 0:
            return channels.max(2)
        raise UserError(
            f"{path} is a colour image, where a mask of numbers is expected. Use the original "
            "label files; for masks of your own, list `name R G B` in the classes file. If each "
            "object has a colour of its own on black, pass --mask-threshold 0."
            + " Its transparency alone marks shapes only for two classes, if it cuts out a photo."
            * (alpha is not None)
        )

    def is_in_red(self, pixels: MaskPixels) -> bool:
        """Simulators write the numbers in the red channel, and leave the others at 0."""
        channels = pixels.channels
        return channels.shape[2] == 3 and not (self.ignore_others or channels[..., 1:].any())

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
        if self.colours:
            return UserError(
                f"{path} has the colour {some(map(_colour, unknown.tolist()))}, which no class "
                "has. Add it to the classes file; if edges are blended, export the masks without "
                "smoothing."
            )
        cure = "Give it a class in the classes file, or pass it to --ignore."
        are_whole = not (unknown % 1).any()
        if len(unknown) >= _MANY_LEVELS or not are_whole:
            cure = (
                "If edges are blurred, resize masks by nearest neighbour or, for two classes, pass "
                f"--mask-threshold {0.5 if unknown.max() <= 1 else 127}."
            )
        has_two_classes = len({*self.values.values()} - {IGNORE}) == 2
        if are_whole and (has_two_classes or len(unknown) >= _MANY_LEVELS):
            cure += " If each object has a number of its own, pass --mask-threshold 0."
        if are_whole and len(unknown) > 1:
            cure += " A class may also have a range of values, as in `car 1000..1999`."
        return UserError(
            f"{path} has the value {some(f'{value:g}' for value in unknown)}, which is neither a "
            f"class nor ignored. Known values: {some(sorted(self.values), 25)}. {cure}"
        )

    def _means_greys(self, pixels: MaskPixels) -> bool:
        """PNG optimisers turn a grey mask into a palette of its greys, with new indices."""
        if (greys := self._greys(pixels)) is None:
            return False
        if self.threshold is not None:
            return True
        return self._are_classes(greys) and _UNKNOWN in self._table[pixels.indices]

    def _refuse_doubtful_greys(self, path: StrPath, pixels: MaskPixels) -> None:
        greys = self._greys(pixels)
        if greys is None or self._means_greys(pixels) or not self._are_classes(greys):
            return
        by_index, by_grey = self._table[pixels.indices], self._table[greys]
        if (by_grey != by_index)[by_grey != IGNORE].any():
            raise UserError(
                f"{path} has the palette indices {some(pixels.indices)} for the greys "
                f"{some(greys)}, and either could be the classes. Save it as a grey PNG."
            )

    def _greys(self, pixels: MaskPixels) -> np.ndarray | None:
        """Those of the indices that are used, unless one of them has a colour."""
        if pixels.palette is None or self.ignore_others or self.colours:
            return None
        used = pixels.palette[pixels.indices, :3]
        return None if np.ptp(used, axis=1).any() else used[:, 0]

    def _are_classes(self, greys: np.ndarray) -> bool:
        ids = self._table[greys]
        return _UNKNOWN not in ids and len({*ids}) == len(greys)


def read_values(path: StrPath, page: int = 0) -> np.ndarray:
    """The numbers stored in a mask: grey levels or palette indices, never palette colours."""
    return MaskFormat({}, ignore_others=True).numbers(path, read_pixels(path, page))


def _red_16_bit(path: StrPath) -> np.ndarray:
    open_raster(path, "mask")  # It names a file that is missing, damaged or too large.
    pixels = decode_unchanged(path)
    if pixels.dtype != np.uint16 or pixels.shape[2] < 3:
        raise UserError(f"{path} is not a 16-bit three-channel PNG. Use GT/LABELS as downloaded.")
    return pixels[..., 2]  # OpenCV's order is BGR


def _packed(channels: np.ndarray) -> np.ndarray:
    """One number for each pixel's colour."""
    rgb = np.broadcast_to(channels[..., :3], (*channels.shape[:2], 3))
    rgb = rgb >> 8 if rgb.dtype == np.uint16 and rgb.max() > 255 else rgb
    return rgb.astype(np.int32) @ np.array([2**16, 2**8, 1], np.int32)


def _colour(code: int) -> Colour:
    return code >> 16, code >> 8 & 255, code & 255

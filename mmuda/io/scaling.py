"""From a domain's stored values to the values that the network is given."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mmuda.io.intensities import SOFT_TISSUE, Intensities
from mmuda.io.raster import Raster
from mmuda.utils.errors import UserError, counted, some

TAIL = 3.0  # Values beyond the limits are compressed, to at most so far outside 0 to 1.
_SAME_SCALE = 0.02  # Resampling by less would blur an image for no gain.
_NARROW = 4096  # 16-bit values that span less than this have under 16 grey levels in 8 bits.


@dataclass(frozen=True)
class Scaling:
    """Which bands are read, and the stored values that become black and white.

    Attributes:
        dtype: the type of the domain's files.
        stored_bands: how many bands they have.
        bands: those that are read, counted from 1.
        low, high: for each of `bands`, the values that are scaled to 0 and 1.
        nodata: the value of pixels with no data. By default each file's own tag gives it.
        inverts: whether the scaled image is then turned into its negative, in grey.
        colour_order: the domain's red, green and blue bands. A file that declares others is read
            by its own. If this is empty, `bands` are the same in every file.
        by_volume: those of `bands` that each volume scales by its own values, as MRI needs.
        pixel_size: in metres. A file that states another is resampled to this first.
        frame: with `pixel_size`, the height and width that a plan's sizes are for. An image of
            another size is resized by the same factor, so that it keeps its scale.
    """

    dtype: str = "uint8"
    stored_bands: int = 3
    bands: Sequence[int] = (1, 2, 3)
    low: Sequence[float] = (0, 0, 0)
    high: Sequence[float] = (255, 255, 255)
    nodata: float | None = None
    inverts: bool = False
    colour_order: Sequence[int] = ()
    by_volume: Sequence[int] = ()
    pixel_size: float | None = None
    frame: Sequence[int] = ()

    def __post_init__(self) -> None:
        for name in ("bands", "low", "high", "colour_order", "by_volume", "frame"):
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @property
    def channels(self) -> int:
        """Of the network's input. One band is repeated, and two are joined by their mean."""
        return max(len(self.bands), 3)

    @property
    def is_plain(self) -> bool:
        """Whether these are ordinary 8-bit pictures, whose values stay as they are."""
        is_whole = self.stored_bands in (1, 3) and self.bands == (1, 2, 3)[: self.stored_bands]
        return is_whole and self._keeps_bytes

    @property
    def _keeps_bytes(self) -> bool:
        return self.dtype == "uint8" and (set(self.low), set(self.high)) == ({0}, {255})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __call__(self, stored: np.ndarray, raster: Raster) -> np.ndarray:
        """H×W×`channels` from 0 to 255: bytes if no scaling is needed, and otherwise floats."""
        pixels = self.selected(stored, raster)
        limits = self._limits_for(pixels, raster)
        if limits or pixels.shape[2] == 2:
            low, high = np.array(limits or ([0], [255]))
            with np.errstate(over="ignore", invalid="ignore"):
                values = (pixels - low.astype("f4")).astype("f4", copy=False)
                values *= (1 / (high - low)).astype("f4")
            values[self.invalid(stored, raster)] = 0
            pixels = _compressed(values)
            pixels *= 255
        elif (missing := self.missing(stored, raster)) is not None:
            pixels = pixels * ~missing[..., None]
        if pixels.shape[2] == 2:
            pixels = np.dstack([pixels, pixels.mean(2)])
        pixels = pixels.repeat(3, 2) if pixels.shape[2] == 1 else pixels
        return inverted(pixels) if self.inverts else pixels

    def zooms(self, raster: Raster) -> tuple[float, float]:
        """The factors for a file's height and width that give it `pixel_size`."""
        if not (self.pixel_size and raster.pixel_size):
            return 1, 1
        down = raster.pixel_size / self.pixel_size
        zooms = down, down * raster.pixel_aspect
        return (1, 1) if all(abs(zoom - 1) < _SAME_SCALE for zoom in zooms) else zooms

    def at_one_scale(self, raster: Raster, size: Sequence[int]) -> tuple[int, int]:
        """The size that so many of a file's rows and columns have at `pixel_size`."""
        return _times(size, self.zooms(raster))

    def in_proportion(self, own: Sequence[int], size: Sequence[int]) -> tuple[int, int]:
        """What an image at `pixel_size` is resized to, where the plan says `size`."""
        return _times(own, np.divide(size, self.frame or own))

    def selected(self, stored: np.ndarray, raster: Raster) -> np.ndarray:
        """The chosen bands. Grey and colour pictures may stand in for each other."""
        colours = raster.bands - raster.has_alpha
        if self.stored_bands in (raster.bands, colours):
            bands = self.bands
            if self.colour_order and raster.colour_order:
                ours, own = (
                    colours_first(x.colour_order, self.stored_bands) for x in (self, raster)
                )
                bands = [own[ours.index(band)] for band in bands]
            return stored[..., [band - 1 for band in bands]]
        if (self.stored_bands, colours) == (3, 1):
            return stored[..., [0] * len(self.bands)]
        if (self.stored_bands, colours) == (1, 3):
            return stored[..., :3]
        raise UserError(
            f"{raster.path} has {counted(raster.bands, 'band')}, where the other "
            f"images of its domain have {self.stored_bands}. Save all with the same bands."
        )

    def invalid(self, stored: np.ndarray, raster: Raster) -> np.ndarray:
        """For each of the selected values, whether it is no measurement.

        `stored` may end in the band of gaps that `Raster.read_with_gaps` adds.
        """
        pixels = self.selected(stored, raster)
        nodata = raster.nodata if self.nodata is None else self.nodata
        with np.errstate(over="ignore"):
            invalid = np.zeros(pixels.shape, bool) if nodata is None else pixels == nodata
        if pixels.dtype.kind == "u":  # One band alone may well be as dark or as bright as it gets.
            invalid &= invalid.all(-1, keepdims=True)
        if raster.has_gaps and stored.shape[2] > raster.bands:
            invalid |= stored[..., -1:] != 0
        if self._heeds_alpha(raster):
            invalid |= stored[..., raster.bands - 1, None] == 0
        return invalid | ~np.isfinite(pixels) if pixels.dtype.kind == "f" else invalid

    def missing(self, stored: np.ndarray, raster: Raster) -> np.ndarray | None:
        """H×W, True where no band has data. None if the file cannot have such pixels."""
        if not self.allows_missing(raster):
            return None
        return np.asarray(self.invalid(stored, raster).all(2))

    def allows_missing(self, raster: Raster) -> bool:
        is_marked = raster.has_gaps or self._heeds_alpha(raster)
        return is_marked or raster.dtype.kind == "f" or (raster.nodata, self.nodata) != (None, None)

    def _heeds_alpha(self, raster: Raster) -> bool:
        """Writers tag a fourth band as alpha unasked, so it may be data."""
        is_data = raster.has_alpha and self.stored_bands == raster.bands
        return raster.alpha_marks_gaps and not is_data

    def _limits_for(self, pixels: np.ndarray, raster: Raster) -> tuple[Any, Any] | None:
        """None for bytes that stay as they are."""
        if (self.by_volume or self._keeps_bytes) and (own := raster.intensities):
            return self._limits_of_volume([own[min(b, len(own)) - 1] for b in self.bands])
        if pixels.dtype == np.uint8 and (self._keeps_bytes or self.dtype != "uint8"):
            return None
        if pixels.dtype == np.uint8 or self.dtype != "uint8":
            return self.low, self.high
        if pixels.dtype == np.uint16 and not 0 < np.ptp(pixels) < _NARROW:
            return [257 * low for low in self.low], [257 * high for high in self.high]
        raise UserError(
            f"{raster.path} holds {pixels.dtype} values from "
            f"{some([np.nanmin(pixels)])} to {some([np.nanmax(pixels)])}, where 8-bit images are "
            "expected. Give --range auto, or --range LO:HI with the values for black and white."
        )

    def _limits_of_volume(self, bands: Sequence[Intensities]) -> tuple[Any, Any]:
        """A model that has seen only pictures reads a volume as a domain of its own would."""
        if self._keeps_bytes and not self.by_volume:
            limits = [SOFT_TISSUE if own.is_ct else own[:2] for own in bands]
        else:
            rows = zip(self.bands, bands, self.low, self.high, strict=True)
            limits = [own[:2] if b in self.by_volume else (lo, hi) for b, own, lo, hi in rows]
        return [low for low, _ in limits], [high for _, high in limits]


def _times(size: Sequence[int], factors: Any) -> tuple[int, int]:
    return max(round(size[0] * factors[0]), 1), max(round(size[1] * factors[1]), 1)


def colours_first(colour_order: Sequence[int], count: int) -> list[int]:
    """All of `count` bands, beginning with red, green and blue."""
    colours = [band for band in colour_order if band <= count]
    return colours + [band for band in range(1, count + 1) if band not in colours]


def inverted(pixels: np.ndarray) -> np.ndarray:
    """The negative of the bands' mean, in every band."""
    grey = 255 - pixels.mean(2, np.float32, keepdims=True)
    grey = grey.round() if pixels.dtype == np.uint8 else grey
    return grey.astype(pixels.dtype).repeat(pixels.shape[2], 2)


def _compressed(values: np.ndarray) -> np.ndarray:
    """Beyond 0 and 1 they grow by their logarithm, so that rare bright objects are not clipped."""
    outside = (values < 0) | (values > 1)
    beyond = values[outside]
    edge = beyond.clip(0, 1)
    values[outside] = edge + np.sign(beyond) * np.log1p(abs(beyond - edge)).clip(max=TAIL)
    return values


def as_picture(pixels: np.ndarray) -> np.ndarray:
    """RGB bytes that show scaled values. Further bands are averaged into the three colours."""
    if pixels.shape[2] > 3:
        pixels = np.dstack([pixels[..., colour::3].mean(2) for colour in range(3)])
    return pixels if pixels.dtype == np.uint8 else pixels.clip(0, 255).round().astype(np.uint8)

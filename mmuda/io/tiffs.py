"""TIFF files: any depth and number of bands, stacks, and GeoTIFFs."""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from mmuda.files import StrPath, as_text
from mmuda.io.pictures import open_upright
from mmuda.io.pixel_sizes import microscope_pixel_size
from mmuda.io.raster import MAX_BANDS, ORIENTATION, USUAL_LOSS, Raster, Window, upright
from mmuda.utils.errors import UserError

_LOSSY = (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.WEBP)
_GDAL_METADATA, _GDAL_NODATA = 42112, 42113
_DEGREE = 111_320  # metres
_GDAL_CACHE = 64 * 2**20  # bytes; by default GDAL keeps blocks in a twentieth of all memory


def is_tiff(path: StrPath) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Tiff(Raster):
    """Samples and channels are bands. Every other axis, such as depth or time, counts as pages.

    Attributes:
        is_painted: whether its values stand for colours through a palette, or are CMYK or the like.
        is_negative: whether it is tagged so that 0 is shown as white.
        stores_labels: whether, as a mask, it means its stored values and not what is shown.
        palette: the RGBA colour of each index, if it has one.
    """

    def __init__(self, path: Path, kind: str) -> None:
        super().__init__(path, kind)
        with tifffile.TiffFile(path) as file:
            # Some writers make each page a series of its own.
            series = [part for part in file.series if not part.keyframe.is_reduced] or file.series
            series = [part for part in series if not part.keyframe.is_mask]
            if len({(part.shape, part.dtype) for part in series}) > 1:
                raise UserError(
                    f"{path} holds pages of different sizes or types. Save each in its own file."
                )
            self._series = [file.series.index(part) for part in series]
            first, shape = series[0].keyframe, series[0].shape
            self._axes, self._shape = _axes_meant(series[0].axes, shape), shape
            self._page_axes = len(first.shape)
            self._is_by_page = self._axes.endswith(first.axes) and not series[0].is_truncated
            sizes = list(zip(self._axes, shape, strict=True))
            self.bands = math.prod(size for axis, size in sizes if axis in "CS")
            self.pages = len(series) * math.prod(size for axis, size in sizes if axis not in "CSYX")
            self._set_size(dict(sizes)["Y"], dict(sizes)["X"], first.tags.valueof(ORIENTATION))
            self.dtype = np.dtype(np.uint8 if first.dtype == bool else first.dtype)
            self._is_bilevel = first.dtype == bool
            is_alpha = {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA}.__contains__
            self.has_alpha = self.bands in (2, 4) and any(map(is_alpha, first.extrasamples))
            if (nodata := first.tags.valueof(_GDAL_NODATA)) is not None:
                self.nodata = _unrounded(float(nodata), self.dtype)
            # ImageJ gives all channels of a hyperstack the first one's palette.
            self.is_painted = _is_painted(first) and dict(sizes).get("C", 1) == 1
            if self.is_painted or first.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
                self.colour_order = (1, 2, 3)
            self.is_negative = first.photometric == PHOTOMETRIC.MINISWHITE
            self.palette = _palette(first) if self.is_painted else None
            # These writers tag a mask as negative and still mean the values that they store.
            is_stored = first.software.startswith("tifffile") or file.is_imagej or first.is_geotiff
            self.stores_labels = (
                not (self.is_painted and self.pages == 1)
                or self.palette is not None
                or (self.is_negative and is_stored)
            )
            self.pixel_size = microscope_pixel_size(file)
            ends_in_alpha = any(map(is_alpha, first.extrasamples[-1:]))
            has_own_mask = len(file.pages) > 1 or Path(f"{path}.msk").is_file()
            is_from_gis = first.is_geotiff or _GDAL_METADATA in first.tags or has_own_mask
            self.alpha_marks_gaps = first.is_geotiff and ends_in_alpha
            self.loss = USUAL_LOSS if first.compression in _LOSSY else 0
            is_one_page = math.prod(shape) == first.size and len(series) == 1
        if self.dtype.kind not in "uif":
            raise UserError(f"{path} holds {self.dtype} values. Save their magnitude as floats.")
        if self.is_painted:
            self.bands, self.has_alpha = 3, False
        self._suits_gdal = is_one_page and as_text(str(path)) == str(path)
        self.reads_windows = self._suits_gdal and self.turn == 1 and not self.is_painted
        self.has_transparency = self.has_alpha
        self.palette_bytes = b"" if self.palette is None else self.palette.tobytes()
        if is_from_gis and self._suits_gdal and self.turn == 1:
            self._ask_gdal()

    def _ask_gdal(self) -> None:
        with _gdal() as rasterio, rasterio.open(self.path.absolute(), driver="GTiff") as file:
            self.has_gaps = file.mask_flag_enums[0] == [rasterio.enums.MaskFlags.per_dataset]
            colours = [colour.name for colour in file.colorinterp]
            if {"red", "green", "blue"} <= {*colours}:
                self.colour_order = tuple(colours.index(c) + 1 for c in ("red", "green", "blue"))
            if file.crs and not file.transform.is_identity:
                self._measure_pixels(file)

    def _measure_pixels(self, file: Any) -> None:
        """On the ground, where degrees of longitude and Web Mercator's metres shrink polewards."""
        (across, down), north = file.res, (file.bounds.top + file.bounds.bottom) / 2
        self.pixel_aspect = across / down
        if file.crs.is_geographic and abs(north) < 90:
            self.pixel_size = down * _DEGREE
            self.pixel_aspect *= math.cos(math.radians(north))
        elif file.crs == "EPSG:3857":
            self.pixel_size = down / math.cosh(math.radians(north / _DEGREE))
        elif file.crs.is_projected:
            self.pixel_size = down * file.crs.linear_units_factor[1]

    def gaps(self, window: Window | None = None) -> np.ndarray | None:
        if not self.has_gaps:
            return None
        top, left, height, width = window or (0, 0, *self.size)
        with _gdal() as rasterio, rasterio.open(self.path.absolute(), driver="GTiff") as file:
            return file.read_masks(1, window=((top, top + height), (left, left + width))) == 0

    @cached_property
    def georeference(self) -> dict[str, Any]:
        """Arguments of `rasterio.open` that put a new file at the same place. Empty if unknown."""
        if not self._suits_gdal or self.turn != 1:
            return {}
        with _gdal() as rasterio, rasterio.open(self.path.absolute(), driver="GTiff") as file:
            points, crs = file.gcps
            found = {"rpcs": file.rpcs} if file.rpcs else {}
            if file.crs or not file.transform.is_identity:
                return found | {"crs": file.crs, "transform": file.transform}
            return found | ({"crs": crs, "gcps": points} if points else {})

    def stored(self, page: int) -> np.ndarray:
        """A page as height × width × samples, with no palette applied."""
        number, page = divmod(page, self.pages // len(self._series))
        axes, shape = self._axes, self._shape
        with tifffile.TiffFile(self.path) as file:
            series = self._series[number]
            if self._is_by_page and (outer := len(shape) - self._page_axes):
                keys = np.arange(math.prod(shape[:outer])).reshape(shape[:outer])
                keys = _grouped(keys, axes[:outer], "C")[page].ravel().tolist()
                pixels = file.asarray(key=keys, series=series).reshape(-1, *shape[outer:])
                pixels, axes, page = pixels, "C" + axes[outer:], 0
            else:
                pixels = file.asarray(series=series)
        pixels = _grouped(pixels, axes, "YXCS")[page]
        return upright(pixels.reshape(*pixels.shape[:2], -1), self.turn)

    def _page(self, page: int) -> np.ndarray:
        if self.is_painted:
            return np.array(open_upright(self.path, self.kind, page)[0].convert("RGB"))
        pixels = self.stored(page)
        return np.uint8(255) * pixels if self._is_bilevel else pixels

    def _window(self, window: Window) -> np.ndarray:
        top, left, height, width = window
        with _gdal() as rasterio, rasterio.open(self.path.absolute(), driver="GTiff") as file:
            pixels = file.read(window=((top, top + height), (left, left + width)))
        return np.moveaxis(pixels, 0, -1) * self.dtype.type(255 if self._is_bilevel else 1)


def write_geotiff(path: Path, strips: Iterable[np.ndarray], like: Tiff, nodata: int) -> None:
    """A tiled TIFF with the size and the georeference of `like`, from its rows in order."""
    first = np.atleast_3d(next(strips := iter(strips)))
    profile = dict(driver="GTiff", tiled=True, compress="deflate", bigtiff="if_safer")
    profile |= dict(height=like.height, width=like.width, count=first.shape[2], dtype=first.dtype)
    # It is compressed in memory, since GDAL may only log that a disk is full.
    with _gdal() as rasterio, rasterio.MemoryFile() as memory:
        with memory.open(**profile, **like.georeference, nodata=nodata) as file:
            top = 0
            for strip in map(np.atleast_3d, chain([first], strips)):
                window = ((top, top + len(strip)), (0, like.width))
                file.write(np.moveaxis(strip, -1, 0), window=window)
                top += len(strip)
        path.write_bytes(memory.read())


@contextmanager
def _gdal() -> Iterator[Any]:
    """rasterio, with little memory for its cache."""
    import rasterio  # It is slow to import, and most runs need none of it.

    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE):
        yield rasterio


def _axes_meant(axes: str, shape: tuple[int, ...]) -> str:
    """Told nothing, tifffile saves a height × width × bands array as pages a few pixels wide."""
    return "YXS" if axes == "QYX" and shape[2] <= MAX_BANDS < min(shape[:2]) else axes


def _unrounded(nodata: float, dtype: np.dtype) -> float:
    """Programs write the extreme floats with too few digits to give them back."""
    largest = float(np.finfo(dtype).max) if dtype.kind == "f" else math.inf
    is_extreme = math.isclose(abs(nodata), largest, rel_tol=1e-5)
    return math.copysign(largest, nodata) if is_extreme else nodata


def _palette(page: Any) -> np.ndarray | None:
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
    return np.column_stack([colours, np.full(len(colours), 255)])


def _is_painted(page: Any) -> bool:
    is_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    is_plain = is_rgb or page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
    return not is_plain and page.bitspersample <= 8


def _grouped(array: np.ndarray, axes: str, last: str) -> np.ndarray:
    """With the axes named in `last` at the end in that order, and all others merged in front."""
    kept = [axes.index(axis) for axis in last if axis in axes]
    array = np.moveaxis(array, kept, range(-len(kept), 0))
    return array.reshape(-1, *array.shape[array.ndim - len(kept) :])

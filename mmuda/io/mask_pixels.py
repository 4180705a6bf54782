"""What the pixels of a mask file hold, going by the file's own tags."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mmuda.files import StrPath
from mmuda.io.arrays import Array
from mmuda.io.pictures import open_upright
from mmuda.io.raster import Raster, explaining_unreadable, require_size
from mmuda.io.rasters import open_raster
from mmuda.io.tiffs import Tiff
from mmuda.utils.errors import UserError

_NEARLY = 0.01  # from a whole number


@dataclass(frozen=True)
class MaskPixels:
    """One page of a mask.

    Attributes:
        channels: H×W×C stored values or palette indices, without the alpha channel.
        alpha: H×W, if the file has one that tells pixels apart or leaves all of them unpainted.
        palette: the RGBA colours of all 256 indices, if `channels` holds indices.
        nodata: the value that the file declares for pixels with no data.
        gaps: H×W, True where a GeoTIFF's own mask says that there is no data.
    """

    channels: np.ndarray
    alpha: np.ndarray | None = None
    palette: np.ndarray | None = None
    nodata: float | None = None
    gaps: np.ndarray | None = None
    is_bilevel: bool = False

    @property
    def is_grey(self) -> bool:
        """Whether the channels agree wherever they can be seen."""
        seen = self.channels if self.alpha is None else self.channels[self.alpha > 0]
        return seen.shape[-1] == 1 or bool((seen == seen[..., :1]).all())

    @property
    def indices(self) -> np.ndarray:
        """The entries of the palette that are used."""
        return np.flatnonzero(np.bincount(self.channels.ravel()))

    def shown(self) -> Self:
        """With the palette applied, and with 1 bit as black and white."""
        if self.palette is not None:
            rgba = self.palette[self.channels[..., 0]]
            gaps = self.gaps if self.nodata is None else self.channels[..., 0] == self.nodata
            channels, alpha = _split_alpha(rgba)
            return replace(
                self, channels=channels, alpha=alpha, palette=None, nodata=None, gaps=gaps
            )
        if self.is_bilevel:
            return replace(self, channels=np.uint8(255) * self.channels, is_bilevel=False)
        return self


def read_pixels(path: StrPath, page: int = 0, allow_lossy: bool = False) -> MaskPixels:
    raster = open_raster(path, "mask")
    if page >= raster.pages:
        raise UserError(f"{path} has no page {page + 1}. Give a stack a mask for each page.")
    if not allow_lossy and (kind := _lossy_format(raster)):
        raise UserError(
            f"The mask {path} is {kind}, which alters values. Export masks again as PNG or, for "
            "two classes, pass --mask-threshold 127."
        )
    nodata, palette, gaps = raster.nodata, None, None
    if raster.grid:
        channels = _whole_numbers(raster.read(page))
    elif isinstance(raster, Array):
        channels = raster.read(page)
    elif isinstance(raster, Tiff) and raster.stores_labels:
        require_size(path, raster.width, raster.height)
        with explaining_unreadable(path, "mask"):
            channels, palette, gaps = raster.stored(page), raster.palette, raster.gaps()
    else:
        image, is_deep = open_upright(path, "mask", page)
        if image.mode == "P":
            image.apply_transparency()
            palette = np.array(image.getpalette("RGBA")).reshape(-1, 4)
        elif image.mode in ("CMYK", "YCbCr"):
            image = image.convert("RGB")
        elif isinstance(key := image.info.get("transparency"), int):
            nodata = key  # GDAL stores the no-data value of a grey PNG so.
        elif key is not None and not is_deep:
            image = image.convert("RGBA")
        channels = raster.read(page) if is_deep else np.atleast_3d(np.asarray(image))
    if is_bilevel := channels.dtype == bool:
        channels = channels.astype(np.uint8)
    if palette is not None:
        palette = np.pad(palette, ((0, max(256 - len(palette), 0)), (0, 0))).astype(np.uint8)
    has_alpha = channels.shape[2] in (2, 4) and (raster.has_alpha or not isinstance(raster, Tiff))
    channels, alpha = _split_alpha(channels) if has_alpha else (channels, None)
    return MaskPixels(channels, alpha, palette, nodata, gaps, is_bilevel)


def _whole_numbers(values: np.ndarray) -> np.ndarray:
    """A NIfTI file that was saved with a slope gives back its labels only nearly, as 0.99998."""
    if values.dtype.kind != "f":
        return values
    whole = values.round()
    return whole if np.allclose(values, whole, rtol=0, atol=_NEARLY, equal_nan=True) else values


def _lossy_format(raster: Raster) -> str | None:
    if not raster.loss:
        return None
    if isinstance(raster, Tiff):
        return "a TIFF with lossy compression"
    kind = open_upright(raster.path, "mask")[0].format
    if kind == "WEBP" and b"VP8L" not in raster.path.read_bytes():  # the lossless chunk's name
        return "a lossy WebP"
    return {"JPEG": "a JPEG", "MPO": "a JPEG", "AVIF": "an AVIF"}.get(kind or "")


def _split_alpha(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    colours, alpha = channels[..., :-1], channels[..., -1]
    # Some programs fill a channel that they do not use with zeros.
    is_unused = not alpha.any() and (colours != colours[0, 0]).any()
    return colours, None if is_unused or alpha.all() else alpha

"""The pages of a file or an array, as a model's scaling reads them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mmuda.io.images import read_image
from mmuda.io.limits import with_own_limits
from mmuda.io.raster import MAX_BANDS, MAX_PIXELS, Raster
from mmuda.io.scaling import Scaling, as_picture
from mmuda.io.videos import Video
from mmuda.utils.errors import UserError

_READ_WHOLE = 2**24  # pixels; a larger TIFF is read by window


@dataclass(frozen=True)
class Page:
    """One image. A large TIFF stays on disk, and its rows are read when they are asked for.

    Attributes:
        stored: its stored values, if they are in memory.
        picture: RGB bytes that stand in for the scaled values.
    """

    raster: Raster
    scaling: Scaling
    stored: np.ndarray | None = None
    picture: np.ndarray | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.raster.size

    def rows(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Scaled pixels, as rows × width × channels."""
        if self.picture is not None:
            return self.picture[start:stop]
        return self.scaling(self._stored(start, stop), self.raster)

    def shown(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """RGB bytes of these rows, in their own look even if the model inverts them."""
        upright = replace(self, scaling=replace(self.scaling, inverts=False))
        return as_picture(upright.rows(start, stop))

    def missing(self, start: int, stop: int) -> np.ndarray | None:
        """Which pixels of these rows have no data, or None if none can."""
        if not self.scaling.allows_missing(self.raster):
            return None
        return self.scaling.missing(self._stored(start, stop), self.raster)

    def intensity(self, start: int, stop: int) -> np.ndarray:
        """Each pixel's mean stored value, over the model's bands that have data there."""
        if self.picture is not None and self.stored is None:
            return self.picture[start:stop] @ np.ones(3, np.float32) / 3
        stored = self._stored(start, stop)
        values = self.scaling.selected(stored, self.raster)
        # A product sums the bands many times faster than `sum` does.
        counted = np.ones(values.shape[2], np.float32)
        counted[-1] = self.picture is None or not self.raster.has_alpha
        if not self.scaling.allows_missing(self.raster):
            return values.astype(np.float32) @ counted / counted.sum()
        valid = ~self.scaling.invalid(stored, self.raster)
        return np.where(valid, values, 0).astype(np.float32) @ counted / (valid @ counted).clip(1)

    def _stored(self, start: int, stop: int | None) -> np.ndarray:
        if self.stored is not None:
            return self.stored[start:stop]
        return self.raster.read_with_gaps(
            0, (start, 0, (stop or self.size[0]) - start, self.size[1])
        )


def pages_of(raster: Raster, scaling: Scaling | None) -> Iterator[Page]:
    """With no `scaling`, files are read as RGB bytes, as the model's training read them."""
    pixels = math.prod(raster.size)
    if scaling is None and pixels <= MAX_PIXELS and not (isinstance(raster, Video) or raster.grid):
        if raster.bands - raster.has_alpha > 4:
            raise UserError(
                f"{raster.path} has {raster.bands} bands, and this model was trained on RGB. Save "
                "three of them as RGB, or adapt a model to such images."
            )
        every_band = Scaling(stored_bands=raster.bands, bands=range(1, raster.bands + 1))
        for page in range(raster.pages):
            tells_more = every_band.allows_missing(raster) or raster.dtype != np.uint8
            stored = raster.read_with_gaps(page) if tells_more else None
            yield Page(raster, every_band, stored, read_image(raster.path, page))
    elif raster.reads_windows and pixels > _READ_WHOLE:
        yield Page(raster, scaling or Scaling())
    else:
        yield from (Page(raster, scaling or Scaling(), stored) for stored in raster.all_pages())


def page_of_array(array: np.ndarray, scaling: Scaling | None) -> Page:
    """`array` is H×W or H×W×bands, with the values that a file would hold."""
    stored, scaling = np.atleast_3d(array), scaling or Scaling()
    if array.ndim not in (2, 3) or not array.size or stored.shape[2] > MAX_BANDS:
        raise UserError(
            f"An image is height × width or height × width × bands, not {array.shape}. Move the "
            "bands to the last axis."
        )
    raster = Raster(Path("The array"), "image")
    (raster.height, raster.width, raster.bands), raster.dtype = stored.shape, stored.dtype
    raster.has_alpha = raster.bands in (2, 4) and scaling.is_plain and stored.dtype == np.uint8
    return Page(raster, with_own_limits(scaling, stored), stored)

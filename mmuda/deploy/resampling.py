"""Pages at the pixel size that a model was trained at."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mmuda.deploy.pages import Page

_REACH = 2  # pixels, of the bicubic filter


@dataclass(frozen=True)
class Resampled(Page):
    """Its `size` and `rows` are those at the scaling's pixel size, as training resamples them."""

    @property
    def size(self) -> tuple[int, int]:
        return self.scaling.at_one_scale(self.raster, self.raster.size)

    def rows(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        (height, width), (own_height, own_width) = self.size, self.raster.size
        stop = min(stop or height, height)
        top, bottom = (row * own_height / height for row in (start, stop))
        margin = math.ceil(_REACH * max(own_height / height, 1)) + 1
        first, last = max(int(top) - margin, 0), min(math.ceil(bottom) + margin, own_height)
        box = (0, top - first, own_width, bottom - first)
        bands = np.moveaxis(super().rows(first, last), 2, 0)
        size, bicubic = (width, stop - start), Image.Resampling.BICUBIC
        resized = (Image.fromarray(band).resize(size, bicubic, box) for band in bands)
        return np.dstack([*map(np.asarray, resized)])


def at_one_scale(page: Page) -> Page:
    resampled = Resampled(**vars(page))
    return page if resampled.size == page.size else resampled

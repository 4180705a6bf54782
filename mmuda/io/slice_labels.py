"""Volumes that are labelled on only some of their slices."""

from dataclasses import dataclass

import numpy as np

from mmuda.files import StrPath
from mmuda.io.drawn import MaskReader
from mmuda.io.mask_sets import Mask
from mmuda.io.masks import IGNORE
from mmuda.io.raster import Raster
from mmuda.utils.errors import UserError


@dataclass(frozen=True)
class Slice:
    """One slice of a mask, as a mask of its own."""

    format: MaskReader
    number: int

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        return self.format.read(path, self.number)


def labelled_slices(mask: Mask, image: Raster, undrawn: int) -> list[int]:
    """Those that hold anything but the class id `undrawn`."""
    pages, rows, columns = [], np.zeros(image.height, bool), np.zeros(image.width, bool)
    for page in range(image.pages):
        ids = mask.read(page)
        if ids.shape != image.size:
            return [page]  # The check of this slice names both sizes.
        if (drawn := (ids != undrawn) & (ids != IGNORE)).any():
            pages.append(page)
            rows, columns = rows | drawn.any(1), columns | drawn.any(0)
    is_across = not all((lines[1:] & lines[:-1]).any() for lines in (rows, columns))
    if undrawn != IGNORE and is_across and 1 in np.diff(pages):
        raise UserError(
            f"{mask.path} is drawn on planes that cross the slices of {image.path}. Draw on the "
            "slices that `mmuda suggest` names, which are the thick ones or else the axial ones."
        )
    return pages

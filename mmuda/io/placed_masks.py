"""Putting a mask onto the slices of its volume."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmuda.files import StrPath
from mmuda.io.drawn import MaskReader
from mmuda.io.grids import Grid
from mmuda.io.itk import as_image, simple_itk
from mmuda.io.masks import IGNORE, MaskFormat
from mmuda.io.raster import Raster
from mmuda.io.rasters import open_raster
from mmuda.io.volume_writing import require_regular
from mmuda.io.voxel_store import kept, version_of
from mmuda.utils.errors import UserError

_CURE = "If it was drawn on these very voxels, give it the image's header with `CopyInformation`."


@dataclass(frozen=True)
class PlacedMask:
    """Two volumes meet by their geometry. If only one has any, they meet as they are stored.

    Attributes:
        grid: the image's, if it has one.
        files: for a DICOM series with a mask for each of its files, those masks in its order.
            A slice with None is unlabelled.
    """

    format: MaskReader
    image: Path
    grid: Grid | None
    files: tuple[Path | None, ...] = ()

    @property
    def values(self) -> Mapping[int, int]:
        return getattr(self.format, "values", {})

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        if open_raster(self.image).pages == 1:
            return np.array(self._slices(Path(path))[page], order="C")
        key = repr(self), version_of(filter(None, self.files or [Path(path)]))
        return np.array(kept(key, lambda: self._slices(Path(path)))[page])

    def _slices(self, path: Path) -> np.ndarray:
        mask = open_raster(path, "mask") if isinstance(self.format, MaskFormat) else None
        if self.grid and self.files:
            unlabelled = np.full(self.grid.size[1::-1], IGNORE, np.uint8)
            planes = [self.format.read(file) if file else unlabelled for file in self.files]
        else:
            planes = [self.format.read(path, page) for page in range(mask.pages if mask else 1)]
        if mask and mask.grid:
            stored = mask.grid.stored(np.stack(planes))
            if self.grid:
                return self.grid.sliced(self._resampled(stored, mask.grid, self.grid, path))
            planes = list(stored)
        image = open_raster(self.image)
        shape = self.grid.size[::-1] if self.grid else (image.pages, *image.size)
        if other := {(len(planes), *plane.shape) for plane in planes} - {shape}:
            sizes = ["×".join(map(str, size[::-1])) for size in (other.pop(), shape)]
            raise UserError(
                f"The mask {path} is {sizes[0]}, but {self.image} is {sizes[1]}. Give a mask of "
                "that size, or a volume with its geometry."
            )
        return self.grid.sliced(np.stack(planes)) if self.grid else np.stack(planes)

    def _resampled(self, ids: np.ndarray, own: Grid, grid: Grid, path: Path) -> np.ndarray:
        """Beyond its own edges a mask is 0, since editors crop it to what is drawn."""
        require_regular(grid, self.image)
        if own.is_default and sorted(own.size) == sorted(grid.size):
            raise UserError(f"The mask {path} has no geometry, and {self.image} has one. {_CURE}")
        is_cut = getattr(self.format, "threshold", None) is not None
        empty = self.values.get(0, 0 if is_cut else IGNORE)
        drawn = np.argwhere(_edges((ids != empty) & (ids != IGNORE)))[:, ::-1]
        covers = own.holds(grid.indices_in(own, grid.corners))
        if not (covers or grid.holds(own.indices_in(grid, drawn))):
            raise UserError(f"By its geometry, the mask {path} lies outside {self.image}. {_CURE}")
        library = simple_itk(path)
        placed = library.Resample(
            as_image(ids, own, path),
            grid.size,
            library.Transform(),
            library.sitkNearestNeighbor,
            grid.origin,
            grid.spacing,
            grid.direction,
            empty,
        )
        return np.asarray(library.GetArrayFromImage(placed))


def needs_placing(image: Raster, mask: Raster | None) -> bool:
    """Whether the mask's pages are not simply the image's. A labelling tool's file is None."""
    own = mask and mask.grid
    if image.grid and own:
        return not own.has_slices_of(image.grid)
    grid = image.grid or own
    return bool(grid and not grid.is_stored_as_sliced)


def _edges(drawn: np.ndarray) -> np.ndarray:
    """The ends of each run, which reach as far as all the voxels do."""
    edges = drawn.copy()
    edges[..., 1:-1] &= ~(drawn[..., :-2] & drawn[..., 2:])
    return edges

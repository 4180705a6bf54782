"""Saving slices as a volume that lies over its image."""

import errno
import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mmuda.files import explaining_full_disk, without_ending
from mmuda.io.grids import Grid
from mmuda.io.itk import as_image, simple_itk
from mmuda.utils.errors import UserError

# A header with its voxels in a second file becomes the same format in one.
_WRITTEN_AS = {".nii": ".nii", ".nrrd": ".nrrd", ".nhdr": ".nrrd", ".mha": ".mha", ".mhd": ".mha"}


def volume_name(image: Path, name: Path) -> Path:
    """`name` with the ending of the format of `image`, which for DICOM is NIfTI's."""
    return Path(f"{without_ending(name)}{_ending(image)}")


def write_volume(
    path: Path, slices: Iterable[np.ndarray], grid: Grid, like: Path | None = None
) -> None:
    """In the format that `volume_name` gives for `like`, or for `path` itself.

    Of the image's header, only the geometry is kept.
    """
    require_regular(grid, like or path)
    first = next(slices := iter(slices))
    stored = np.empty((*grid.size[::-1], *first.shape[2:]), first.dtype)
    for place, own in zip(grid.sliced(stored), chain([first], slices), strict=True):
        place[...] = own
    image = as_image(stored, grid, path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # ITK goes by the ending, which a scratch file lacks.
    with explaining_full_disk(path), TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        named = Path(folder, f"volume{_ending(like or path)}")
        try:
            simple_itk(path).WriteImage(image[:, :, 0] if grid.is_2d else image, str(named), True)
        except RuntimeError as error:  # The folder could be made, so nothing else is likely.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
        named.replace(path)


def require_regular(grid: Grid, path: Path) -> None:
    if not grid.is_regular:
        raise UserError(
            f"The slices of the DICOM series of {path} are unevenly spaced or tilted, so no volume "
            "can lie over them. Add any missing file, or convert the series with dcm2niix."
        )


def _ending(image: Path) -> str:
    return _WRITTEN_AS.get(image.suffix.lower(), ".nii.gz")

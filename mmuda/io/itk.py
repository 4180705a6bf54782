"""SimpleITK, which reads and writes every kind of volume."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mmuda.io.grids import Grid
from mmuda.utils.errors import UserError


def simple_itk(path: Path) -> Any:
    """The library, for the sake of `path`."""
    try:
        import SimpleITK
    except ImportError as error:
        raise UserError(
            f"{path} is a medical image, which needs SimpleITK. Install it with "
            "`pip install 'mmuda[volumes]'`."
        ) from error
    library: Any = SimpleITK
    library.ProcessObject.SetGlobalWarningDisplay(False)  # Its warnings quote headers.
    return library


@contextmanager
def reader_of(path: Path, is_dicom: bool) -> Iterator[Any]:
    """With the header read. ITK's own reason for a failure may quote the header, so it is lost."""
    reader = simple_itk(path).ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("GDCMImageIO" if is_dicom else "")
    try:
        reader.ReadImageInformation()
        yield reader
    except RuntimeError:
        raise UserError(
            f"Cannot read {path}: it is damaged, holds no image, or has axes that are not at right "
            "angles. Export it again, or remove it."
        ) from None


def as_image(stored: np.ndarray, grid: Grid, path: Path) -> Any:
    """z × y × x voxels with that geometry, and nothing else in the header."""
    image = simple_itk(path).GetImageFromArray(stored, isVector=stored.ndim == 4)
    image.SetSpacing(grid.spacing)
    image.SetOrigin(grid.origin)
    image.SetDirection(grid.direction)
    return image

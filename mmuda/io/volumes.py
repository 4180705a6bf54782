"""NIfTI, NRRD, MetaImage and DICOM volumes, whose pages are slices in the patient's space."""

import gzip
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmuda.files import VOLUME_ENDINGS
from mmuda.io.dicom import is_dicom, require_decodable, series_of
from mmuda.io.grids import Grid
from mmuda.io.intensities import Intensities, intensities_of
from mmuda.io.itk import reader_of, simple_itk
from mmuda.io.raster import Raster, explaining_unreadable
from mmuda.io.voxel_store import kept, version_of
from mmuda.utils.errors import UserError

_MODALITY, _PIXEL_SPACING = "0008|0060", "0028|0030"
_MILLIMETRE = 1e-3


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_ENDINGS) or is_dicom(path)


class Volume(Raster):
    """Any file of a DICOM series opens all of it. A grey image's values are read as floats."""

    grid: Grid

    def __init__(self, path: Path, kind: str) -> None:
        super().__init__(path, kind)
        self.is_dicom = is_dicom(path)
        with reader_of(path, self.is_dicom) as reader:
            self.grid, self.bands = Grid.of(reader), reader.GetNumberOfComponents()
            further, tags = reader.GetSize()[3:], reader.GetMetaDataKeys()
            self._modality = reader.GetMetaData(_MODALITY).strip() if _MODALITY in tags else ""
            library = simple_itk(path)
            self.dtype = library.GetArrayFromImage(library.Image(1, 1, reader.GetPixelID())).dtype
        if max(further, default=1) > 1 or self.dtype.kind == "c":
            raise UserError(
                f"{path} holds several values for each voxel along a fourth axis. Save each time "
                "point as a volume, or each channel as NAME_0000, NAME_0001 and so on."
            )
        self._files: tuple[Path, ...] = (path,)
        if self.is_dicom and (series := series_of(path)):
            self._files, self.grid, self.subject = series.files, series.grid, series.uid
        self._version = version_of(self._files)
        self.pages, self.height, self.width = self.grid.shape
        self._is_picture = (self.bands, self.dtype) == (3, np.uint8)
        if kind != "mask" and not self._is_picture:
            self.dtype = np.dtype(np.float32)
        _, down, across = self.grid.voxel_sides
        if not self.is_dicom or _PIXEL_SPACING in tags or (down, across) != (1, 1):
            self.pixel_size, self.pixel_aspect = down * _MILLIMETRE, across / down
        self._intensities: list[Intensities] = []

    @property
    def intensities(self) -> list[Intensities]:
        with explaining_unreadable(self.path, self.kind):
            return self._intensities or self._measure(self._slices())

    def all_pages(self) -> Iterator[np.ndarray]:
        """One pass needs no copy in the store."""
        with explaining_unreadable(self.path, self.kind):
            self._measure(slices := self._decoded())
        return (np.array(page, self.dtype, order="C") for page in slices)

    def _page(self, page: int) -> np.ndarray:
        return np.array(self._slices()[page], self.dtype, order="C")

    def _slices(self) -> np.ndarray:
        """Slices × height × width × bands."""
        if self.pages == 1:
            return self._decoded()
        return kept((self.kind, self.grid, self._version), self._decoded)

    def _measure(self, slices: np.ndarray) -> list[Intensities]:
        if not self._is_picture:
            bands = np.moveaxis(slices, 3, 0)
            self._intensities = [intensities_of(band, self._modality) for band in bands]
        return self._intensities

    def _decoded(self) -> np.ndarray:
        shape = (-1, *self.grid.size[1::-1], self.bands)
        if len(self._files) == 1:
            stored = self._values_in(self.path).reshape(shape)
        else:  # Each file has a slope and an intercept of its own.
            stored = np.empty((len(self._files), *shape[1:]), self.dtype)
            for number, file in enumerate(self._files):
                stored[number] = self._values_in(file).reshape(shape[1:])
        return self.grid.sliced(stored)

    def _values_in(self, file: Path) -> np.ndarray:
        """ITK applies the slope and the intercept, and inverts MONOCHROME1."""
        with reader_of(file, self.is_dicom) as reader:
            if file.name.lower().endswith((".nii", ".nii.gz")):
                _require_whole(file, reader)
            elif self.is_dicom:
                require_decodable(file, reader)
            image = reader.Execute()
        return np.asarray(simple_itk(file).GetArrayFromImage(image))


def _require_whole(nifti: Path, reader: Any) -> None:
    """ITK fills what a NIfTI file lacks with zeros."""
    offset, bits = (int(float(reader.GetMetaData(key))) for key in ("vox_offset", "bitpix"))
    with gzip.open(nifti) if nifti.suffix.lower() == ".gz" else nifti.open("rb") as file:
        if file.seek(0, os.SEEK_END) < offset + math.prod(reader.GetSize()) * bits // 8:
            raise UserError(f"{nifti} is cut short. Copy it again, or remove it.")

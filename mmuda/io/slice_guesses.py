"""Writing the slices that are worth labelling as volumes, which 3D Slicer and ITK-SNAP edit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmuda.io.guess_formats import IMAGES, Guesses
from mmuda.io.nnunet import channel_files
from mmuda.io.rasters import open_raster
from mmuda.io.tables import write_csv
from mmuda.io.volume_writing import volume_name, write_volume

SLICES = "slices.csv"


class NamedSlice(NamedTuple):
    """A page of the volume `file`, which is saved under `name`."""

    file: Path
    name: Path
    page: int


def write_slices(folder: Path, slices: Sequence[NamedSlice]) -> None:
    """Their volumes, and a table. No header but the geometry goes to whoever labels them."""
    for file, name in {own.file: own.name for own in slices}.items():
        raster, channels = open_raster(file), channel_files(file)
        assert raster.grid
        for band, channel in enumerate(channels):
            bands = np.s_[..., band] if raster.bands == len(channels) else np.s_[...]
            saved = name.with_name(volume_name(channel, channel).name) if band else name
            pages = (page[bands] for page in raster.all_pages())
            write_volume(folder / IMAGES / saved, pages, raster.grid)
    if slices:
        rows = [(Path(IMAGES, own.name).as_posix(), *_place(own)) for own in slices]
        write_csv(folder / SLICES, ("path", "axis", "slice"), rows)


def write_slice_masks(about: Guesses, guesses: Mapping[NamedSlice, np.ndarray]) -> None:
    """For each volume, a mask in the user's own values that is empty but for the guesses."""
    values = np.array(about.values or range(len(about.classes)))
    values = values.astype(np.uint16 if values.max() > 255 else np.uint8)
    for file, name in {own.file: own.name for own in guesses}.items():
        raster = open_raster(file)
        assert raster.grid
        empty = np.full(raster.size, about.background)
        pages = (guesses.get(NamedSlice(file, name, page), empty) for page in range(raster.pages))
        write_volume(about.folder / "masks" / name, (values[ids] for ids in pages), raster.grid)


def _place(own: NamedSlice) -> tuple[str, int]:
    """The axis as the file stores it, and the slice's number along it from 1."""
    grid = open_raster(own.file).grid
    assert grid
    axis, is_flipped = grid.layout[0]
    return "xyz"[axis], grid.size[axis] - own.page if is_flipped else own.page + 1

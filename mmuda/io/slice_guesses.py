"""Writing the slices that are worth labelling as volumes, which 3D Slicer and ITK-SNAP edit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmuda.io.guess_formats import IMAGES, Guesses
from mmuda.io.nnunet import channel_files
from mmuda.io.rasters import open_raster
from mmuda.io.tables import write_csv
from mmuda.io.volume_writing import volume_name, write_volume

SLICES = "slices.csv"


@dataclass(frozen=True)
class SliceGuess:
    """The class ids of one slice of the volume `file`, whose results are named after `name`."""

    file: Path
    name: Path
    page: int
    ids: np.ndarray


def write_slice_guesses(about: Guesses, guesses: Sequence[SliceGuess]) -> list[Path]:
    """Each volume, a mask that is empty but for the guesses, and a table of the slices.

    Returns the volume of each guess.
    """
    folder, background = about.folder, about.background
    values = np.array(about.values or range(len(about.classes)))
    values = values.astype(np.uint16 if values.max() > 255 else np.uint8)
    table = np.full((256, *values.shape[1:]), values[background])
    table[: len(values)] = values
    names = {guess.file: volume_name(guess.file, guess.name) for guess in guesses}
    for file, name in names.items():
        drawn = {guess.page: table[guess.ids] for guess in guesses if guess.file == file}
        _write_pair(folder, file, name, drawn, table[background])
    if guesses:
        rows = [(Path(IMAGES, names[own.file]).as_posix(), *_place(own)) for own in guesses]
        write_csv(folder / SLICES, ("path", "axis", "slice"), rows)
    return [folder / IMAGES / names[guess.file] for guess in guesses]


def _write_pair(
    folder: Path, file: Path, name: Path, drawn: Mapping[int, np.ndarray], empty: np.ndarray
) -> None:
    """The image is written anew, so that nothing in its header goes to whoever labels it."""
    raster, channels = open_raster(file), channel_files(file)
    assert raster.grid
    for band, channel in enumerate(channels):
        bands = np.s_[..., band] if raster.bands == len(channels) else np.s_[...]
        own = name.with_name(volume_name(channel, channel).name) if band else name
        write_volume(
            folder / IMAGES / own, (p[bands] for p in raster.all_pages()), raster.grid, file
        )
    slices = (
        drawn.get(page, np.full((*raster.size, *empty.shape), empty))
        for page in range(raster.pages)
    )
    write_volume(folder / "masks" / name, slices, raster.grid, file)


def _place(guess: SliceGuess) -> tuple[str, int]:
    """The axis as the file stores it, and the slice's number along it from 1."""
    grid = open_raster(guess.file).grid
    assert grid
    axis, is_flipped = grid.layout[0]
    return "xyz"[axis], grid.size[axis] - guess.page if is_flipped else guess.page + 1

"""Finding the DICOM files that make one volume, and their order."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmuda.files import DICOM_ENDINGS
from mmuda.io.grids import Grid
from mmuda.io.itk import reader_of
from mmuda.utils.errors import UserError

_SERIES, _POSITION, _NUMBER = "0020|000e", "0020|0032", "0020|0013"
_SAMPLES, _BITS = "0028|0002", "0028|0100"
_BIG_ENDIAN, _RUN_LENGTH = b"1.2.840.10008.1.2.2\0", b"1.2.840.10008.1.2.5\0"  # transfer syntaxes
_UNEVEN = 0.1  # of a voxel, by which a slice may lie off the grid


@dataclass(frozen=True)
class Series:
    """`files` are absolute, and in the order of `grid`. `uid` is only ever compared."""

    files: tuple[Path, ...]
    grid: Grid
    uid: str = ""

    @property
    def first(self) -> Path:
        """The file that stands for all."""
        return min(self.files)


class _Slice(NamedTuple):
    file: Path
    grid: Grid
    uid: str
    number: int


def is_named_as_dicom(path: Path) -> bool:
    """Scanners also write files with no extension, or with a name of numbers and dots."""
    is_bare = bool(re.fullmatch(r"(\.\d+)?", path.suffix)) and path.name.upper() != "DICOMDIR"
    return is_bare or path.suffix.lower() in DICOM_ENDINGS


def is_dicom(path: Path) -> bool:
    if path.suffix.lower() in DICOM_ENDINGS:
        return True
    if not is_named_as_dicom(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
    return False


def require_decodable(path: Path, reader: Any) -> None:
    """GDCM scrambles the bytes of two rare encodings, and ITK does not say which a file has."""
    samples, bits = (
        int(reader.GetMetaData(tag)) if reader.HasMetaDataKey(tag) else 1
        for tag in (_SAMPLES, _BITS)
    )
    with path.open("rb") as file:
        start = file.read(1024)
    if (_BIG_ENDIAN in start and bits > 16) or (_RUN_LENGTH in start and samples > 1 and bits > 8):
        raise UserError(
            f"{path} has {bits}-bit values in an encoding that SimpleITK decodes wrongly. Save it "
            "uncompressed and little-endian, as `dcmdrle +te IN OUT` of DCMTK does."
        )


def series_of(file: Path) -> Series | None:
    """The slices in its folder that it belongs with, or None if it is an image by itself."""
    folder = file.absolute().parent
    return _series_in(folder, folder.stat().st_mtime_ns).get(file.absolute())


@lru_cache(maxsize=1024)
def _series_in(folder: Path, version: int) -> Mapping[Path, Series]:
    stacks = defaultdict(list)
    for own in _slices_in(folder):
        grid = own.grid
        plane = np.round([*grid.spacing[:2], *grid.direction], 3).tolist()
        stacks[own.uid, grid.size, *plane].append(own)
    found = (_stacked(slices) for stack in stacks.values() for slices in _repeats(stack))
    return {file: series for series in found for file in series.files}


def _slices_in(folder: Path) -> Iterator[_Slice]:
    for file in sorted(folder.iterdir()):
        if file.name[0] == "." or not (file.is_file() and is_dicom(file)):
            continue
        with suppress(UserError), reader_of(file, True) as reader:  # It is reported by itself.
            uid, position, number = (
                reader.GetMetaData(tag).strip() if reader.HasMetaDataKey(tag) else ""
                for tag in (_SERIES, _POSITION, _NUMBER)
            )
            if uid and position and (grid := Grid.of(reader)).size[2] == 1:
                yield _Slice(file, grid, uid, int(number) if number.isdecimal() else 0)


def _repeats(stack: Sequence[_Slice]) -> list[list[_Slice]]:
    """A series that visits each place again, in time or by echo, is a volume for each visit."""
    visits, volumes = Counter[float](), defaultdict(list)
    for own in sorted(stack, key=lambda own: own.number):
        volumes[visits[depth := round(_depth(own), 2)]].append(own)
        visits[depth] += 1
    return [sorted(slices, key=_depth) for slices in volumes.values()]


def _depth(own: _Slice) -> float:
    return float(np.dot(own.grid.origin, own.grid.direction[2::3]))


def _stacked(slices: Sequence[_Slice]) -> Series:
    first, count = slices[0], len(slices)
    grid = first.grid
    if count > 1:
        step = (_depth(slices[-1]) - _depth(first)) / (count - 1)
        grid = replace(grid, size=(*grid.size[:2], count), spacing=(*grid.spacing[:2], step))
        places = np.concatenate([own.grid.indices_in(grid, np.zeros((1, 3))) for own in slices])
        places[:, 2] -= np.arange(count)
        grid = replace(grid, is_regular=bool(abs(places).max() < _UNEVEN))
    return Series(tuple(own.file for own in slices), grid, first.uid)

"""nnU-Net's raw folders, which keep each channel of an image in a file of its own."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from mmuda.files import VOLUME_ENDINGS, read_text
from mmuda.io.intensities import Intensities
from mmuda.io.raster import MAX_BANDS, Raster
from mmuda.utils.errors import UserError

DESCRIPTION, IMAGES, LABELS = "dataset.json", "imagesTr", "labelsTr"
_CHANNEL = re.compile(r"(.+_)(\d{4})(\.\w+(?:\.gz)?)")


def is_raw_folder(folder: Path) -> bool:
    return all((folder / name).exists() for name in (DESCRIPTION, IMAGES, LABELS))


def channel_files(file: Path) -> list[Path]:
    """All files of its image, in the order of the channels."""
    match, folder = _CHANNEL.fullmatch(file.name), file.absolute().parent
    count = _channels_in(folder, folder.stat().st_mtime_ns) if match else 1
    if not (match and 1 < count > int(match[2])):
        return [file]
    return [file.with_name(f"{match[1]}{number:04}{match[3]}") for number in range(count)]


@lru_cache(maxsize=256)
def _channels_in(folder: Path, version: int) -> int:
    """Frames are numbered alike, so it takes a `dataset.json`, or several cases of volumes."""
    for file in filter(Path.is_file, (folder / DESCRIPTION, folder.parent / DESCRIPTION)):
        try:
            content = json.loads(read_text(file, "description"))
        except ValueError as error:
            raise UserError(f"{file} is not JSON: {error}. Mend it.") from error
        if isinstance(content, dict) and "labels" in content:
            return len(content.get("channel_names") or content.get("modality") or "1")
    cases = defaultdict(set)
    for file in folder.iterdir():
        if file.name.lower().endswith(VOLUME_ENDINGS) and (match := _CHANNEL.fullmatch(file.name)):
            cases[match[1]].add(int(match[2]))
    count = max(map(len, cases.values()), default=1)
    are_alike = all(numbers == {*range(count)} for numbers in cases.values())
    return count if len(cases) > 1 and are_alike and count <= MAX_BANDS else 1


class Channels(Raster):
    """One image with the bands of several files."""

    def __init__(self, parts: Sequence[Raster]) -> None:
        self._parts, first = parts, parts[0]
        super().__init__(first.path, first.kind)
        for part in parts:
            is_placed = not (part.grid and first.grid) or part.grid.has_slices_of(first.grid)
            if (part.pages, part.size) != (first.pages, first.size) or not is_placed:
                raise UserError(
                    f"{part.path} and {first.path} are channels of one image, but differ in size "
                    "or place. Resample one onto the other."
                )
        self.pages, self.height, self.width = first.pages, *first.size
        self.grid, self.pixel_size = first.grid, first.pixel_size
        self.pixel_aspect, self.bands = first.pixel_aspect, sum(part.bands for part in parts)
        self.dtype = np.result_type(*(part.dtype for part in parts))

    @property
    def intensities(self) -> list[Intensities]:
        return [band for part in self._parts for band in part.intensities]

    def all_pages(self) -> Iterator[np.ndarray]:
        return map(np.dstack, zip(*(part.all_pages() for part in self._parts), strict=True))

    def _page(self, page: int) -> np.ndarray:
        return np.dstack([part.read(page) for part in self._parts])

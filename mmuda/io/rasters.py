"""Opening any image file as pages of stored values."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from mmuda.files import VIDEO_ENDINGS, StrPath
from mmuda.io.arrays import ARRAY_ENDINGS, Array
from mmuda.io.dicom import is_dicom
from mmuda.io.nnunet import Channels, channel_files
from mmuda.io.pictures import Picture
from mmuda.io.raster import MAX_BANDS, Raster, explaining_unreadable
from mmuda.io.tiffs import Tiff, is_tiff
from mmuda.io.videos import Video
from mmuda.io.volumes import Volume, is_volume
from mmuda.utils.errors import UserError

_STACK_ENDINGS = (".tif", ".tiff", ".gif", ".webp", *VIDEO_ENDINGS)
MAX_VIDEO_FRAMES = 200  # that training takes from one file; neighbouring frames add little


def open_raster(path: StrPath, kind: str = "image") -> Raster:
    """Read a file's header. `kind` names the file in messages."""
    with explaining_unreadable(path, kind):
        files = channel_files(Path(path)) if kind == "image" else []
    if len(files) > 1:
        return Channels([_open_file(file, kind) for file in files])
    return _open_file(path, kind)


def _open_file(path: StrPath, kind: str) -> Raster:
    with explaining_unreadable(path, kind):
        status = os.stat(path)
        version = (status.st_ino, status.st_size, status.st_mtime_ns)
        if is_dicom(Path(path)):  # Its series grows when its folder does.
            return _opened(os.fspath(path), kind, (*version, Path(path).parent.stat().st_mtime_ns))
        return _opened(os.fspath(path), kind, version)


@lru_cache(maxsize=4096)
def _opened(path: str, kind: str, version: tuple[int, ...]) -> Raster:
    if path.lower().endswith(VIDEO_ENDINGS):
        return Video(Path(path), kind)
    if path.lower().endswith(ARRAY_ENDINGS):
        return Array(Path(path), kind)
    reader = Volume if is_volume(Path(path)) else Tiff if is_tiff(path) else Picture
    raster = reader(Path(path), kind)
    if raster.bands > MAX_BANDS:
        raise UserError(
            f"{path} has {raster.bands} bands, and the limit is {MAX_BANDS}. Save the bands that "
            "matter in a new file."
        )
    return raster


def pages_to_use(path: StrPath) -> Iterator[int]:
    """Every page of a stack, or evenly spaced frames of a video."""
    try:
        has_pages = os.fspath(path).lower().endswith(_STACK_ENDINGS) or is_volume(Path(path))
        raster = open_raster(path) if has_pages else None
    except UserError:
        raster = None  # It is reported where it is read, so that `check` can list every problem.
    pages = raster.pages if raster else 1
    count = min(pages, MAX_VIDEO_FRAMES) if isinstance(raster, Video) else pages
    return (number * pages // count for number in range(count))

"""Opening any image file as pages of stored values."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from mmuda.files import VIDEO_ENDINGS, StrPath
from mmuda.io.arrays import ARRAY_ENDINGS, Array
from mmuda.io.pictures import Picture
from mmuda.io.raster import MAX_BANDS, Raster, explaining_unreadable
from mmuda.io.tiffs import Tiff, is_tiff
from mmuda.io.videos import Video
from mmuda.utils.errors import UserError

_STACK_ENDINGS = (".tif", ".tiff", ".gif", ".webp", *VIDEO_ENDINGS)
MAX_VIDEO_FRAMES = 200  # that training takes from one file; neighbouring frames add little


def open_raster(path: StrPath, kind: str = "image") -> Raster:
    """Read a file's header. `kind` names the file in messages."""
    with explaining_unreadable(path, kind):
        status = os.stat(path)
        return _opened(os.fspath(path), kind, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=4096)
def _opened(path: str, kind: str, version: tuple[int, ...]) -> Raster:
    if path.lower().endswith(VIDEO_ENDINGS):
        return Video(Path(path), kind)
    if path.lower().endswith(ARRAY_ENDINGS):
        return Array(Path(path), kind)
    raster = (Tiff if is_tiff(path) else Picture)(Path(path), kind)
    if raster.bands > MAX_BANDS:
        raise UserError(
            f"{path} has {raster.bands} bands, and the limit is {MAX_BANDS}. Save the bands that "
            "matter in a new file."
        )
    return raster


def pages_to_use(path: StrPath) -> Iterator[int]:
    """Every page of a stack, or evenly spaced frames of a video."""
    try:
        raster = open_raster(path) if os.fspath(path).lower().endswith(_STACK_ENDINGS) else None
    except UserError:
        raster = None  # It is reported where it is read, so that `check` can list every problem.
    pages = raster.pages if raster else 1
    count = min(pages, MAX_VIDEO_FRAMES) if isinstance(raster, Video) else pages
    return (number * pages // count for number in range(count))

"""Decoded volumes, kept so that reading a slice decompresses nothing."""

import os
import tempfile
import threading
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from mmuda.files import explaining_full_disk


class _Place(NamedTuple):
    file: IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


_places: dict[Hashable, _Place] = {}


def kept(key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
    """What `decode` gives, once for each key. It cannot be written to."""
    file, lock = _scratch(os.getpid())
    with lock:  # One at a time, since volumes are large.
        if key not in _places:
            voxels = decode()
            place = _Place(file, os.fstat(file.fileno()).st_size, voxels.shape, voxels.dtype)
            with explaining_full_disk(tempfile.gettempdir()):
                file.writelines(plane.tobytes() for plane in voxels)
                file.flush()
            _places[key] = place
        place = _places[key]
        return np.memmap(place.file, place.dtype, "r", place.offset, place.shape)


def version_of(files: Iterable[Path]) -> int:
    """It changes when one of the files does."""
    statuses = ((file.absolute(), file.stat()) for file in files)
    return hash(tuple((file, s.st_ino, s.st_size, s.st_mtime_ns) for file, s in statuses))


@cache
def _scratch(process: int) -> tuple[IO[bytes], AbstractContextManager]:
    """The file has no name, so no scan outlives the process. Forked workers read their parent's."""
    return tempfile.TemporaryFile("a+b"), threading.RLock()

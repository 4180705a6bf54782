"""Reading a sample that is a page of a file, or a region of a page, at its stored values."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Subset

from mmuda.files import as_text
from mmuda.io.images import read_image
from mmuda.io.raster import MAX_PIXELS, Raster, Window, cut
from mmuda.io.rasters import open_raster
from mmuda.io.scaling import Scaling, as_picture
from mmuda.io.volumes import is_volume

_BUDGET = 2**30  # bytes that one data set keeps


class SceneCache:
    """Keeps decoded scenes while they fit, since each is asked for by many regions.

    Nothing is evicted: with samples in random order, that would decode a scene for nearly each one.
    """

    def __init__(self) -> None:
        self._held: dict[object, np.ndarray] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SceneCache, ()  # A loader's worker starts with an empty one.

    def __deepcopy__(self, memo: Any) -> "SceneCache":
        return self

    def has_room(self, key: object, size: int) -> bool:
        with self._lock:
            return key in self._held or self._fits(size)

    def get(self, key: object, read: Callable[[], np.ndarray]) -> np.ndarray:
        with self._lock:
            if key in self._held:
                return self._held[key]
            scene = read()
            if self._fits(scene.nbytes):
                self._held[key] = scene
            return scene

    def _fits(self, size: int) -> bool:
        return size + sum(scene.nbytes for scene in self._held.values()) <= _BUDGET


def regions_of(size: Sequence[int], largest: Sequence[int]) -> Iterator[Window]:
    """The fewest nearly equal windows that cover an image and are no larger than `largest`."""
    rows, columns = (
        list(pairwise(np.linspace(0, side, math.ceil(side / most) + 1).astype(int).tolist()))
        for side, most in zip(size, largest, strict=True)
    )
    return ((y, x, bottom - y, right - x) for y, bottom in rows for x, right in columns)


def region_in(raster: Raster, region: Sequence[int], scaling: Scaling | None) -> list[int]:
    """The rows and columns of a file that have the size `region` once they are resampled."""
    zooms = scaling.zooms(raster) if scaling else (1, 1)
    return [math.ceil(side / zoom) for side, zoom in zip(region, zooms, strict=True)]


def read_sample(info: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray | None]:
    """A sample's scaled pixels, in RGB or the bands' order, and where they have no data."""
    if "scaling" not in info:
        return read_image(info["img_path"]), None
    raster, page, window = open_raster(info["img_path"]), info["page"], info.get("window")
    key, pixels = (info["img_path"], page), math.prod(raster.size)
    size = pixels * raster.bands * raster.dtype.itemsize
    if window and pixels <= MAX_PIXELS and info["scenes"].has_room(key, size):
        stored = cut(info["scenes"].get(key, lambda: raster.read_with_gaps(page)), window)
    else:
        stored = raster.read_with_gaps(page, window)
    return info["scaling"](stored, raster), info["scaling"].missing(stored, raster)


def picture_of(info: Mapping[str, Any]) -> np.ndarray:
    """RGB bytes that show a sample as it is scaled. The digits have no file of their own."""
    if "img" in info:
        return np.broadcast_to(np.atleast_3d(info["img"])[..., ::-1], (*info["img"].shape[:2], 3))
    if "scaling" in info:
        info = {**info, "scaling": replace(info["scaling"], inverts=False)}
    return as_picture(read_sample(info)[0])


def _place_in_file(info: Mapping[str, Any]) -> str:
    """Such as ` (page 3)`, to follow a path. It is empty if the sample is the whole file."""
    if "page" not in info:
        return ""
    raster, parts = open_raster(info["img_path"]), []
    if raster.pages > 1:
        parts.append(f"{'slice' if raster.grid else 'page'} {info['page'] + 1}")
    if (window := info.get("window")) and window[2:] != raster.size:
        top, left, height, width = window
        parts.append(f"{width}×{height} at x {left}, y {top}")
    return f" ({', '.join(parts)})" if parts else ""


def volume_of(info: Mapping[str, Any]) -> str | None:
    """The path of the volume that a sample is a slice of. All its slices are one subject."""
    is_slice = info.get("page") is not None and is_volume(Path(info["img_path"]))
    return info["img_path"] if is_slice else None


def subjects_of(dataset: Any, indices: Iterable[int]) -> np.ndarray:
    """A number from 0 for each of these samples, which only the slices of one volume share."""
    if isinstance(dataset, Subset):
        return subjects_of(dataset.dataset, [dataset.indices[index] for index in indices])
    numbers: dict[object, int] = {}
    keys = (volume_of(dataset.get_data_info(index)) or index for index in indices)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def full_name(info: Mapping[str, Any]) -> str:
    return info["img_path"] + _place_in_file(info)


def short_name(info: Mapping[str, Any]) -> str:
    return as_text(Path(info["img_path"]).name) + _place_in_file(info)

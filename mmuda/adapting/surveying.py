"""The one pass that reads every image and mask."""

import hashlib
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmuda.datasets.scenes import picture_of
from mmuda.datasets.transforms import LoadMask, read_labels
from mmuda.errors import UserError
from mmuda.progress import tracked
from mmuda.reading.limits import parts_of, sample_pixels
from mmuda.reading.masks import IGNORE
from mmuda.reading.raster import Raster, require_size
from mmuda.reading.rasters import open_raster
from mmuda.reading.scaling import Scaling
from mmuda.storage.guesses import mask_digest

NO_CLASS = -1


@dataclass
class Seen:
    """What one sample holds.

    Attributes:
        digest: of its pixels. A blank image has none, since it may well recur.
        pixels: a random sample of its stored values.
        has_soft_alpha: whether its alpha band holds more than two values.
        counts: pixels, or 1 for an image's class, by class id.
        borders: for each class, how many of its pixels' sides touch another class.
        guess: the digest by which a labelled target image's mask is known as a suggested one.
    """

    path: str
    problems: list[str] = field(default_factory=list)
    size: tuple[int, int] | None = None
    digest: bytes | None = None
    raster: Raster | None = None
    pixels: np.ndarray | None = None
    has_soft_alpha: bool = False
    lacks_turn: bool = False
    counts: dict[int, int] = field(default_factory=dict)
    borders: dict[int, int] = field(default_factory=dict)
    guess: str | None = None


def survey(role: str, dataset: Any, nodata: float | None) -> list[Seen]:
    """A target's masks are never opened."""

    def read(index: int) -> Seen:
        info = dataset.get_data_info(index)
        info = info | {"seg_map_path": None} if role == "target" else info
        seen, missing = Seen(info["img_path"]), None
        try:
            missing = _read_image(seen, info, len(dataset), nodata, role)
        except UserError as error:
            seen.problems.append(str(error))
        try:
            _read_labels(seen, info, missing)
        except UserError as error:
            seen.problems.append(str(error))
        return seen

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        samples = pool.map(read, range(len(dataset)))
        return list(tracked(samples, f"Reading the {role}", len(dataset)))


def _read_image(
    seen: Seen, info: Mapping[str, Any], samples: int, nodata: float | None, role: str
) -> np.ndarray | None:
    """Returns where a labelled image has no data."""
    missing = None
    if "scaling" in info:
        raster = open_raster(info["img_path"])
        crop = info["piece"].window if "piece" in info else None
        if not (raster.reads_windows and (role == "target" or crop)):
            require_size(raster.path, raster.width, raster.height)
        parts = [*parts_of(raster, info["page"])]
        seen.raster, seen.size, seen.pixels = raster, raster.size, sample_pixels(parts, samples)
        seen.has_soft_alpha = raster.has_alpha and len(np.unique(seen.pixels[..., -1])) > 2
        if crop:
            seen.size = crop[2:]
        elif info.get("seg_map_path") and len(parts) == 1:
            bands = range(1, raster.bands + 1)
            missing = Scaling("", raster.bands, bands, nodata=nodata).missing(parts[0], raster)
    else:
        parts = [picture_of(info)]
        seen.size = parts[0].shape[0], parts[0].shape[1]
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part).data)
    seen.digest = None if all(part.min() == part.max() for part in parts) else digest.digest()
    return missing


def _read_labels(seen: Seen, info: dict[str, Any], missing: np.ndarray | None) -> None:
    if "listed_label" in info:
        seen.counts = {info["listed_label"]: 1}
    if not info.get("seg_map_path"):
        return
    shape = {"ori_shape": seen.size} if seen.size else {}
    ids = LoadMask()(info | shape | {"missing": missing})["gt_seg_map"]
    seen.counts = _counted(ids.ravel())
    pairs = [(ids[1:], ids[:-1]), (ids[:, 1:], ids[:, :-1])]
    seen.borders = _counted(np.concatenate([side[a != b] for a, b in pairs for side in (a, b)]))
    if "piece" in info:
        seen.guess = mask_digest(info["piece"], read_labels(info))
    if seen.raster and seen.raster.turn != 1:
        is_drawn = info["seg_map_path"].lower().endswith((".json", ".txt"))
        seen.lacks_turn = is_drawn or open_raster(info["seg_map_path"], "mask").turn == 1


def _counted(ids: np.ndarray) -> dict[int, int]:
    totals = enumerate(np.bincount(ids).tolist())
    return {NO_CLASS if index == IGNORE else index: total for index, total in totals if total}

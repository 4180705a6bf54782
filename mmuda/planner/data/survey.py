"""The one pass that reads every image and mask."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmuda.datasets.pieces import Piece
from mmuda.datasets.scenes import picture_of
from mmuda.datasets.shape_loading import shapes_of
from mmuda.datasets.transforms import LoadMask
from mmuda.io.fingerprints import Fingerprint, pixel_digest, without_alpha
from mmuda.io.limits import parts_of, sample_pixels
from mmuda.io.masks import IGNORE
from mmuda.io.raster import Raster, cut, require_size
from mmuda.io.rasters import open_raster
from mmuda.io.scaling import Scaling
from mmuda.io.shape_labels import beside_another
from mmuda.io.shapes import has_shapes
from mmuda.planner.data.shape_counts import ShapeCounts
from mmuda.runs.guesses import Label, MaskDigest, mask_digest
from mmuda.runs.record import Sample
from mmuda.utils.errors import UserError
from mmuda.utils.progress import tracked

NO_CLASS = -1


@dataclass
class Seen:
    """What one sample holds.

    Attributes:
        digest: of its stored values. A blank image has none, since it may well recur.
        pixels: a random sample of its stored values.
        has_soft_alpha: whether its alpha band looks like data, and not like transparency.
        counts: pixels, or 1 for an image's class, by class id.
        borders: for each class, how many of its pixels' sides touch another class.
        sample: what a run's record says of it. An image that cannot be read has none.
        mask: its mask, as a guess would be known.
        shapes: how the objects of its mask touch and overlap.
        shapes_digest: of that too, where the mask can hold it.
    """

    path: str
    problems: list[str] = field(default_factory=list)
    size: tuple[int, int] | None = None
    digest: bytes | None = None
    raster: Raster | None = None
    pixels: np.ndarray | None = None
    has_soft_alpha: bool = False
    counts: dict[int, int] = field(default_factory=dict)
    borders: dict[int, int] = field(default_factory=dict)
    sample: Sample | None = None
    mask: Label | None = None
    shapes: ShapeCounts = field(default_factory=ShapeCounts)
    shapes_digest: str | None = None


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
            _read_labels(seen, info, missing, dataset.metainfo.get("classes", ()))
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
        seen.has_soft_alpha = raster.has_alpha and _is_data(seen.pixels[..., raster.bands - 1])
        if crop:
            seen.size = crop[2:]
        elif info.get("seg_map_path") and len(parts) == 1:
            count = raster.bands - (raster.has_alpha and not seen.has_soft_alpha)
            every_band = Scaling("", count, range(1, count + 1), nodata=nodata)
            missing = every_band.missing(parts[0], raster)
        parts = [part[..., : raster.bands] for part in parts]
    else:
        parts = [picture_of(info)]
        seen.size = parts[0].shape[0], parts[0].shape[1]
    seen.digest = None if all(part.min() == part.max() for part in parts) else pixel_digest(parts)
    seen.sample = _sample(role, info, parts, seen.raster)
    return missing


def _is_data(alpha: np.ndarray) -> bool:
    """Transparency is mostly none or whole, even where its edges are soft."""
    return len(np.unique(alpha)) > 2 and bool(np.mean(alpha[alpha != 0] == alpha.max()) < 0.5)


def _sample(
    role: str, info: Mapping[str, Any], parts: list[np.ndarray], raster: Raster | None
) -> Sample:
    path, page = info["img_path"], info.get("page") or 0
    if raster is None:
        loss = 0 if "img" in info else open_raster(path).loss
        return Sample(role, path, Fingerprint.of(parts, loss, sketched=role != "target"))
    colours = [without_alpha(part, raster) for part in parts]
    image = replace(Fingerprint.of(colours, raster.loss, role != "target"), size=raster.size)
    if not (window := info["piece"].window if "piece" in info else None):
        return Sample(role, path, image, page)
    crop = cut(parts[0], window) if len(parts) == 1 else raster.read(page, window)
    return Sample(
        role, path, image, page, window, Fingerprint.of([without_alpha(crop, raster)], raster.loss)
    )


def _read_labels(
    seen: Seen, info: dict[str, Any], missing: np.ndarray | None, classes: Sequence[str]
) -> None:
    if "listed_label" in info:
        seen.counts = {info["listed_label"]: 1}
        seen.sample = seen.sample and replace(seen.sample, label=classes[info["listed_label"]])
    if not info.get("seg_map_path"):
        return
    shape = {"ori_shape": seen.size} if seen.size else {}
    ids = LoadMask()(info | shape)["gt_seg_map"]
    digest = MaskDigest(ids)
    seen.sample = seen.sample and replace(seen.sample, label=digest.text)
    as_guess = [digest.as_guess(Path(seen.path))]
    if seen.sample and seen.sample.role != "source":
        as_guess.append(mask_digest(info.get("piece") or Piece(Path(seen.path)), ids))
    seen.shapes = ShapeCounts(flat=not has_shapes(info.get("mask_format")))
    if shapes := shapes_of(info):
        as_guess.append(MaskDigest(shapes.summed()).as_guess(Path(seen.path)))
        edges = (beside_another(own) for _, own in sorted(shapes.numbers.items()))
        seen.shapes_digest = MaskDigest(ids, *edges).text
        shapes = shapes if missing is None else shapes.without(missing)
        seen.shapes = ShapeCounts.of(shapes, len(classes))
    seen.mask = Label(Path(info["seg_map_path"]), as_guess, digest.is_uniform)
    if missing is not None:
        ids = np.where(missing, np.uint8(IGNORE), ids)
    seen.counts = _counted(ids.ravel())
    pairs = [(ids[1:], ids[:-1]), (ids[:, 1:], ids[:, :-1])]
    seen.borders = _counted(np.concatenate([side[a != b] for a, b in pairs for side in (a, b)]))


def _counted(ids: np.ndarray) -> dict[int, int]:
    totals = enumerate(np.bincount(ids).tolist())
    return {NO_CLASS if index == IGNORE else index: total for index, total in totals if total}

"""The planner's rules for resizing, cropping and tiling."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mmuda.io.raster import MAX_PIXELS
from mmuda.models.windows import Windows
from mmuda.planner.data.profile import DataProfile
from mmuda.planner.own_model.mmseg_start import StartingModel
from mmuda.planner.plan import Views
from mmuda.planner.recipes import Recipe
from mmuda.utils.errors import some

_MOST_ENLARGED = 2
_ENLARGED, _LEAST_SIDE = 1.5, 384  # An object must span a few patches of 16 pixels.
_LEAST_SHRINKING = 1.5  # Up to this, tiles would gain too little.
_THINNEST = 3.5  # pixels; the resizing networks predict about one cell in so many
_LONGEST_WHOLE = 1024  # `predict` tiles longer images of a model that does not resize.
_WINDOW, _CROP, _REGION = (384, 384), (224, 224), 512


class Geometry(NamedTuple):
    views: Views
    testing: dict[str, Any]  # fields of the `InputSpec`
    reason: str


def why_tiles(profile: DataProfile, usual: tuple[int, int]) -> str | None:
    """The reason, if shrinking images to the area of `usual` would lose their objects."""
    source, target = profile.domains["source"], profile.domains["target"]
    if max(map(math.prod, target.sizes)) > MAX_PIXELS:
        return "The target has scenes that are too large to read whole"
    shrinking = max(source.side, target.side) / math.sqrt(math.prod(usual))
    lost = thin_classes(profile, shrinking)
    objects = max(len(source.thickness or ()) - 1, 1)
    if shrinking < _LEAST_SHRINKING or 3 * len(lost) < objects:
        return None
    return f"Shrinking the images {shrinking:.1f} times would lose the objects of {some(lost)}"


def thin_classes(profile: DataProfile, shrinking: float) -> list[str]:
    """Those that would be too thin to predict. The most common class is the others' background."""
    source = profile.domains["source"]
    shares, thickness = source.shares or {}, source.thickness or {}
    common = max(thickness, key=shares.__getitem__, default=None)
    return [n for n, pixels in thickness.items() if n != common and pixels / shrinking < _THINNEST]


def tiled(recipe: Recipe, tile: tuple[int, int] | None, reason: str) -> Geometry:
    crop, window = tile or recipe.crop or _CROP, tile or _WINDOW
    height, width = (max(2 * side, _REGION) for side in crop)
    return Geometry(
        Views(regions=(height, width), crop=crop),
        {"windows": Windows.blended(window)},
        f"{reason}, so the network trains on {_shown(crop)} crops at native resolution, drawn so "
        f"that rare classes appear. It predicts with blended windows of {_shown(window)}.",
    )


def resized(profile: DataProfile, recipe: Recipe, size: tuple[int, int] | None) -> Geometry:
    """Both domains are resized to `size`, or else to the recipe's area in the target's shape."""
    reason = "as --size says"
    if size is None:
        size = _picked_size(profile, recipe)
        reason = "which is the recipe's number of pixels or twice the target's sides, if fewer"
    reason = f"Images are resized to {_shown(size)}, {reason}."
    testing = dict(size=size, mode=recipe.interpolation)
    if profile.task == "classification":
        side = recipe.crop_fraction and int(recipe.crop_fraction * min(size))
        views = Views(size, crop=(side, side), crop_area=recipe.crop_area) if side else Views(size)
        return Geometry(views, testing | {"crop": side if recipe.ten_crops else None}, reason)
    if recipe.test_zoom != 1:
        step = recipe.multiple
        testing["size"] = tuple(round(side * recipe.test_zoom / step) * step for side in size)
    reason += _warning(profile, size)
    crop = recipe.crop and (min(recipe.crop[0], size[0]), min(recipe.crop[1], size[1]))
    return Geometry(Views(size, crop=crop), testing, reason)


def zoomed(profile: DataProfile, recipe: Recipe, size: tuple[int, int] | None) -> Geometry:
    """Each domain is enlarged by half, within the recipe's bounds, and seen in zoomed crops."""
    assert recipe.crop

    def size_of(role: str) -> tuple[int, int]:
        domain = profile.domains[role]
        side = _enlarged(domain.side, recipe)
        return size or _in_shape_of(domain.sizes, side**2, recipe.multiple)

    source, target = size_of("source"), size_of("target")
    side = min(*recipe.crop, *(size or ()))
    return Geometry(
        Views(target, crop=(side, side), source_size=source),
        dict(size=target, mode=recipe.interpolation),
        f"The source is resized to {_shown(source)} and the target to {_shown(target)}. Training "
        f"sees crops of {side}×{side} at random zooms." + _warning(profile, target),
    )


def inherited(
    profile: DataProfile, recipe: Recipe, start: StartingModel, size: tuple[int, int] | None
) -> Geometry:
    """A user's model is tested as its own config says: with its windows, and its `keep_ratio`."""
    windows = start.windows
    crop = windows.size if windows else start.crop
    if size is None and (start.keeps_ratio or (windows and not start.size)):
        testing: dict[str, Any] = dict(windows=windows, antialias=False)
        if start.size:
            testing["limits"] = (min(start.size), max(start.size))
        crop = crop or (min(start.size or recipe.size),) * 2
        reason = "Images are resized and predicted as the config of --model says"
        return Geometry(
            Views(crop=crop), testing, f"{reason}, and trained on {_shown(crop)} crops."
        )
    own = replace(recipe, size=start.size or recipe.size, multiple=32, crop=crop or recipe.crop)
    geometry = resized(profile, own, size)
    return geometry._replace(testing=geometry.testing | {"windows": windows})


def own(profile: DataProfile, recipe: Recipe, size: tuple[int, int] | None) -> Geometry:
    """A user's PyTorch network sees whole images, resized only if it or the user names a size."""
    if size:
        reason = f"Images are resized to {_shown(size)}. If the model expects another, give --size."
        return Geometry(Views(size), dict(size=size, mode=recipe.interpolation), reason)
    if max(map(max, profile.domains["target"].sizes)) > _LONGEST_WHOLE:
        return tiled(recipe, None, f"The target has images over {_LONGEST_WHOLE} pixels a side")
    assert recipe.crop
    return Geometry(
        Views(crop=recipe.crop),
        {},
        f"Images keep their size, and training sees {_shown(recipe.crop)} crops. If the model was "
        "trained on resized images, give that --size.",
    )


def _enlarged(side: float, recipe: Recipe) -> float:
    return float(np.clip(_ENLARGED * side, _LEAST_SIDE, math.sqrt(math.prod(recipe.size))))


def _warning(profile: DataProfile, size: tuple[int, int]) -> str:
    if "source" not in profile.domains:
        return ""
    shrinking = profile.domains["target"].side / math.sqrt(math.prod(size))
    if shrinking <= _LEAST_SHRINKING or not (lost := thin_classes(profile, shrinking)):
        return ""
    return (
        f" Warning: the target is shrunk {shrinking:.1f} times, and the objects of {some(lost)} "
        "may vanish. If they matter, pass --tile 256x256."
    )


def _picked_size(profile: DataProfile, recipe: Recipe) -> tuple[int, int]:
    target = profile.domains["target"]
    area = min(math.prod(recipe.size), (_MOST_ENLARGED * target.side) ** 2)
    sizes = target.sizes if profile.task == "segmentation" else [(1, 1)]
    return _in_shape_of(sizes, area, recipe.multiple)


def _in_shape_of(sizes: Sequence[tuple[int, int]], area: float, multiple: int) -> tuple[int, int]:
    shape = np.median([height / width for height, width in sizes])
    height, width = (round(math.sqrt(area * s) / multiple) for s in (shape, 1 / shape))
    return max(height, 4) * multiple, max(width, 4) * multiple


def _shown(size: tuple[int, int]) -> str:
    return f"{size[1]}×{size[0]}"

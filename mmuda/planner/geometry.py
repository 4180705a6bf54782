"""The planner's rules for resizing, cropping and tiling."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mmuda.io.pixel_sizes import described, described_span
from mmuda.io.raster import MAX_PIXELS
from mmuda.models.windows import Windows
from mmuda.planner.data.profile import DataProfile, DomainProfile
from mmuda.planner.data.scale import THINNEST
from mmuda.planner.own_model.mmseg_start import StartingModel
from mmuda.planner.plan import Views
from mmuda.planner.recipes import Recipe
from mmuda.utils.errors import UserError, some

_MOST_ENLARGED = 2
_ENLARGED, _LEAST_SIDE = 1.5, 384  # An object must span a few patches of 16 pixels.
_LEAST_SHRINKING = 1.5  # Up to this, tiles would gain too little.
_OTHER_WORLD = 32  # times the other domain's pixel size, which is rather a wrong unit
_LONGEST_WHOLE = 1024  # `predict` tiles longer images of a model that does not resize.
_WINDOW, _CROP, _REGION = (384, 384), (224, 224), 512


class Geometry(NamedTuple):
    views: Views
    testing: dict[str, Any]  # fields of the `InputSpec`
    reason: str


def why_tiles(profile: DataProfile, usual: tuple[int, int]) -> str | None:
    """The reason, if shrinking images to the area of `usual` would lose their objects."""
    sizes = [size for role in ("source", "target") for size in profile.at_one_scale(role).sizes]
    if max(map(math.prod, profile.domains["target"].sizes)) > MAX_PIXELS:
        return "The target has scenes that are too large to read whole"
    if profile.scale and max(map(_side, sizes)) > _MOST_ENLARGED * _side(profile.scale.frame):
        return "Some images cover far more than others"
    shrinking = _largest_side(profile) / _side(usual)
    lost = thin_classes(profile, shrinking)
    objects = max(len(profile.domains["source"].object_thickness), 1)
    needs_much = _least_side(profile, _largest_side(profile)) > _MOST_ENLARGED * _side(usual)
    if shrinking < _LEAST_SHRINKING or not lost or (3 * len(lost) < objects and not needs_much):
        return None
    return _loss(shrinking, lost)


def why_one_scale(profile: DataProfile) -> str | None:
    """What the plan says of pixel sizes, if the files state them."""
    if not profile.scale:
        return None
    spans = (
        f"{described_span(own.pixel_sizes)} in the {role}"
        for role, own in profile.domains.items()
        if role in ("source", "target")
    )
    return (
        f"A pixel is {' and '.join(spans)}. Every image is first resampled to "
        f"{described(profile.scale.pixel_size)} a pixel, in prediction too, and any resizing is "
        "by one factor for all."
    )


def thin_classes(profile: DataProfile, shrinking: float) -> list[str]:
    """Those that so much shrinking would make too thin to predict."""
    return [name for name, pixels in _thickness(profile).items() if pixels / shrinking < THINNEST]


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
    reason, crop, side = "as --size says", recipe.crop, _largest_side(profile)
    if size:
        _refuse_losing(profile, size)
    else:
        size = _picked_size(profile, recipe)
        reason = "which is the recipe's number of pixels or twice the target's sides, if fewer"
        if lost := _lost(profile, shrinking := side / _side(size)):
            if (least := _least_side(profile, side)) > _MOST_ENLARGED * _side(recipe.size):
                return tiled(recipe, None, _loss(shrinking, lost))
            crop, size = crop or size, _in_shape_of([size], least**2, recipe.multiple)
            reason = f"which keeps the objects of {some(lost)} in sight"
    reason = f"Images are resized to {_shown(size)}, {reason}."
    testing = dict(size=size, mode=recipe.interpolation)
    if profile.task == "classification":
        part = recipe.crop_fraction and int(recipe.crop_fraction * min(size))
        views = Views(size, crop=(part, part), crop_area=recipe.crop_area) if part else Views(size)
        return Geometry(views, testing | {"crop": part if recipe.ten_crops else None}, reason)
    if recipe.test_zoom != 1:
        step = recipe.multiple
        testing["size"] = tuple(round(length * recipe.test_zoom / step) * step for length in size)
    crop = crop or (size if profile.scale else None)  # It makes images of one scale equally large.
    crop = crop and (min(crop[0], size[0]), min(crop[1], size[1]))
    return Geometry(Views(size, crop=crop), testing, reason)


def zoomed(profile: DataProfile, recipe: Recipe, size: tuple[int, int] | None) -> Geometry:
    """Each domain is enlarged by half, within the recipe's bounds, and seen in zoomed crops."""
    assert recipe.crop
    if size:
        _refuse_losing(profile, size)

    def size_of(role: str) -> tuple[int, int]:
        domain = _planned(profile, role)
        # A frame is larger than most of its images, and the recipe's bounds are for those.
        usual = profile.at_one_scale("target" if profile.scale else role).side
        side = _enlarged(usual, recipe) * (domain.side / usual)
        side = max(side, _least_side(profile, domain.side))
        return size or _in_shape_of(domain.sizes, side**2, recipe.multiple)

    source, target = size_of("source"), size_of("target")
    side = min(*recipe.crop, *(size or ()))
    resizing = f"The source is resized to {_shown(source)} and the target to {_shown(target)}"
    if profile.scale:
        factor = _side(target) / _side(profile.scale.frame)
        resizing = f"Images are resized by a factor of {factor:.1f}"
    return Geometry(
        Views(target, crop=(side, side), source_size=source),
        dict(size=target, mode=recipe.interpolation),
        f"{resizing}. Training sees crops of {side}×{side} at random zooms.",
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
        if start.size and (loss := _loss_at(profile, _within(profile, start.size))):
            return tiled(recipe, crop, loss)
        reason = "Images are resized and predicted as the config of --model says"
        return Geometry(
            Views(crop=crop), testing, f"{reason}, and trained on {_shown(crop)} crops."
        )
    own = replace(recipe, size=start.size or recipe.size, multiple=32, crop=crop or recipe.crop)
    geometry = resized(profile, own, size)
    return geometry._replace(testing={"windows": windows} | geometry.testing)


def own(profile: DataProfile, recipe: Recipe, size: tuple[int, int] | None) -> Geometry:
    """A user's PyTorch network sees whole images, resized only if it or the user names a size."""
    if size and (loss := _loss_at(profile, size)):
        return tiled(recipe, size, loss)
    if size:
        reason = f"Images are resized to {_shown(size)}. If the model expects another, give --size."
        views = Views(size, crop=size if profile.scale else None)
        return Geometry(views, dict(size=size, mode=recipe.interpolation), reason)
    if max(map(max, profile.at_one_scale("target").sizes)) > _LONGEST_WHOLE:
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


def _planned(profile: DataProfile, role: str) -> DomainProfile:
    """Where images keep one scale, a plan's sizes are those of its frame."""
    if not profile.scale:
        return profile.domains[role]
    own, common = profile.domains[role].pixel_sizes[1], profile.scale.pixel_size
    if max(own / common, common / own) > _OTHER_WORLD:
        raise UserError(
            f"A pixel of the {role} is {described(own)}, and one of the other domain about "
            f"{described(common)}, so they cannot show the same objects. Correct the pixel size "
            "or its unit in the files, or remove it."
        )
    return replace(profile.at_one_scale(role), sizes=[profile.scale.frame])


def _largest_side(profile: DataProfile) -> float:
    return max(_planned(profile, r).side for r in ("source", "target") if r in profile.domains)


def _thickness(profile: DataProfile) -> dict[str, float]:
    return profile.at_one_scale("source").object_thickness if "source" in profile.domains else {}


def _least_side(profile: DataProfile, side: float) -> float:
    """What an image of this side may be shrunk to, with every class still in sight."""
    return side / max(
        min(_thickness(profile).values(), default=math.inf) / THINNEST, _LEAST_SHRINKING
    )


def _lost(profile: DataProfile, shrinking: float) -> list[str]:
    return thin_classes(profile, shrinking) if round(shrinking, 6) > _LEAST_SHRINKING else []


def _loss(shrinking: float, lost: Sequence[str]) -> str:
    return f"Shrinking the images {shrinking:.1f} times would lose the objects of {some(lost)}"


def _loss_at(profile: DataProfile, size: Sequence[float]) -> str | None:
    lost = _lost(profile, shrinking := _largest_side(profile) / _side(size))
    return _loss(shrinking, lost) if lost else None


def _refuse_losing(profile: DataProfile, size: tuple[int, int]) -> None:
    if loss := _loss_at(profile, size):
        zoom = _least_side(profile, _largest_side(profile)) / _side(size)
        height, width = (math.floor(zoom * length) + 1 for length in size)
        raise UserError(
            f"--size {size[1]}x{size[0]} is too small. {loss}. Leave --size out, give "
            f"{width}x{height} or more, or give --tile {size[1]}x{size[0]} in its place."
        )


def _within(profile: DataProfile, limits: tuple[int, int]) -> Sequence[float]:
    """The sides of the median target image, once it is resized in proportion to fit `limits`."""
    sides = np.sort(np.median(_planned(profile, "target").sizes, 0))
    return (sides * (np.sort(limits) / sides).min()).tolist()


def _side(size: Sequence[float]) -> float:
    return math.sqrt(math.prod(size))


def _picked_size(profile: DataProfile, recipe: Recipe) -> tuple[int, int]:
    target = _planned(profile, "target")
    area = min(math.prod(recipe.size), (_MOST_ENLARGED * target.side) ** 2)
    sizes = target.sizes if profile.task == "segmentation" else [(1, 1)]
    return _in_shape_of(sizes, area, recipe.multiple)


def _in_shape_of(sizes: Sequence[tuple[int, int]], area: float, multiple: int) -> tuple[int, int]:
    shape = np.median([height / width for height, width in sizes])
    height, width = (round(math.sqrt(area * s) / multiple) for s in (shape, 1 / shape))
    return max(height, 4) * multiple, max(width, 4) * multiple


def _shown(size: tuple[int, int]) -> str:
    return f"{size[1]}×{size[0]}"

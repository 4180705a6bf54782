"""What only a whole set of masks can tell: the meaning of 255, of transparency and of indices."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmuda.io.classes_file import ClassList
from mmuda.io.drawn import background_id
from mmuda.io.mask_pixels import MaskPixels, read_pixels
from mmuda.io.masks import IGNORE, Colour, MaskFormat
from mmuda.io.raster import Raster
from mmuda.io.rasters import open_raster
from mmuda.io.tiffs import Tiff
from mmuda.utils.errors import UserError

_ALIKE = 32  # Colours that differ by less are not those of two classes.
_ZERO_AND_255 = MaskFormat({0: 0, IGNORE: 1}, transparent=IGNORE)


def format_of(
    masks: Sequence[Path], classes: ClassList, ignore: Sequence[int], threshold: float | None
) -> tuple[MaskFormat, list[str]]:
    """How to read the masks, and the doubts that remain."""
    rasters = [*_headers(masks)]
    if threshold is None:
        form = _with_binary_values(classes, rasters, ignore).mask_format(ignore)
    elif len(classes.names) == 2:
        form = MaskFormat(dict.fromkeys(ignore, IGNORE), threshold=threshold)
    else:
        raise UserError(f"--mask-threshold is for two classes, and there are {len(classes.names)}.")
    doubts = [
        f"{raster.path} is tagged so that 0 is shown as white, and programs disagree on whether "
        "such a mask means what is stored or what is shown. Save the masks as PNG."
        for raster in rasters
        if isinstance(raster, Tiff) and raster.is_negative and not raster.stores_labels
    ][:1]
    doubts += filter(None, [_palette_conflict(rasters, form)])
    return _with_transparency(form, rasters, classes.names), doubts


def _headers(masks: Iterable[Path]) -> Iterator[Raster]:
    for path in masks:
        with suppress(UserError):  # It is reported where it is read.
            yield open_raster(path, "mask")


def _pages(raster: Raster) -> Iterator[MaskPixels]:
    with suppress(UserError):  # It is reported where it is read.
        yield from (read_pixels(raster.path, page) for page in range(raster.pages))


def _with_transparency(
    form: MaskFormat, rasters: Sequence[Raster], classes: Sequence[str]
) -> MaskFormat:
    """Transparent pixels have no label if the background is painted, and else they are it."""
    background, painted, layer = background_id(classes, ()), set[int](), None
    colours = set[tuple[int, ...]]()
    may_be_cut_out = len(classes) == 2 and not form.colours
    scribbled, cut_out = (replace(form, transparent=IGNORE, cut_out=x) for x in (False, True))
    for raster in (raster for raster in rasters if raster.has_transparency):
        for pixels in map(form.as_meant, _pages(raster)):
            if pixels.alpha is None or not (seen := pixels.alpha > 0).any():
                continue
            layer = layer or raster.path
            if may_be_cut_out:
                opaque = pixels.channels[seen]
                own, counts = np.unique(
                    opaque[:: len(opaque) // 4096 + 1], axis=0, return_counts=True
                )
                is_photo = 2 * np.sort(counts)[-3:].sum() < counts.sum()
                if is_photo and opaque.any(1).mean() > 0.9:  # Much black would be a background.
                    return cut_out
                colours.update(map(tuple, own.tolist()))
            with suppress(UserError):  # It is reported where it is read.
                painted.update(_distinct(scribbled.ids(raster.path, pixels)[seen]))
            if background in painted and painted - {background, IGNORE}:
                return scribbled
    if not any(raster.has_transparency for raster in rasters):
        return form
    if (
        colours
        and not painted
        and all(map(any, colours))
        and np.ptp([*colours], axis=0).max() < _ALIKE
    ):
        return cut_out
    if background not in painted:
        return replace(form, transparent=background)
    if form.threshold is None:
        raise UserError(
            f"{layer} has its shapes in transparency alone, since all that is opaque is "
            f"{classes[background]}. Save the transparency as grey or, if the opaque pixels are "
            "the second of two classes, pass --mask-threshold 127."
        )
    return cut_out


def _palette_conflict(rasters: Sequence[Raster], form: MaskFormat) -> str | None:
    """Indices are classes only while each has the same colour in every file."""
    indexed = [raster for raster in rasters if raster.palette_bytes]
    if form.colours or len({raster.palette_bytes for raster in indexed}) < 2:
        return None
    first_seen: dict[tuple[int, Colour], Path] = {}
    for raster in indexed:
        for pixels in _pages(raster):
            if pixels.palette is None or form.as_meant(pixels).palette is None:
                continue
            palette = [(r, g, b) for r, g, b, _ in pixels.palette.tolist()]
            used = {index: palette[index] for index in pixels.indices.tolist()}
            for (index, colour), other in first_seen.items():
                if palette[index] != colour and (index in used or colour in used.values()):
                    return (
                        f"The index {index} is the colour {colour} in {other}, and "
                        f"{palette[index]} in {raster.path}, so the indices may not be classes. "
                        "List the colours in the classes file, as `name R G B`."
                    )
            first_seen = dict.fromkeys(used.items(), raster.path) | first_seen
    return None


def _with_binary_values(
    classes: ClassList, rasters: Sequence[Raster], ignore: Sequence[int]
) -> ClassList:
    """Where 255 is the masks' only foreground, it is the second class and not "ignore"."""
    if classes.values or classes.colours or IGNORE in ignore:
        return classes
    with_255 = with_ids = None
    for raster in rasters:
        path, values = raster.path, set[float]()
        with suppress(UserError):  # It is reported where it is read.
            for pixels in _pages(raster):
                meant = _ZERO_AND_255.as_meant(pixels)
                raw = _ZERO_AND_255.numbers(path, meant)
                values.update(_distinct(raw if meant.alpha is None else raw[meant.alpha > 0]))
        values -= {raster.nodata}
        has_255, has_ids = IGNORE in values, bool(values - {0, IGNORE, *ignore})
        if has_ids and len(classes.names) > 2:
            return classes
        has_ids = 1 in values
        if has_ids and has_255:
            return classes
        with_255, with_ids = path if has_255 else with_255, path if has_ids else with_ids
    if not with_255:
        return classes
    cure = "Write each class's value after its name, or pass --ignore 255."
    if len(classes.names) > 2:
        raise UserError(
            f"Masks such as {with_255} hold only 0 and 255, but there are {len(classes.names)} "
            f"classes. {cure}"
        )
    if with_ids:
        raise UserError(
            f"{with_255} holds 0 and 255, and {with_ids} 0 and 1. Save all masks alike; if 255 "
            "means unlabelled, pass --ignore 255."
        )
    return replace(classes, values=[0, IGNORE])


def _distinct(mask: np.ndarray) -> list[int]:
    """Only the first pixel of each run is sorted, which is far quicker."""
    flat = mask.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[:1])).tolist()

"""Choosing the bands and the value limits of each domain."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmuda.io.limits import with_given_limits, with_limits
from mmuda.io.raster import Raster
from mmuda.io.scaling import Scaling, colours_first
from mmuda.io.tiffs import Tiff
from mmuda.planner.data.inputs import ReadingRules
from mmuda.planner.data.survey import Seen
from mmuda.utils.errors import UserError, some


def stored_bands(domains: Sequence[Sequence[Seen]], rules: ReadingRules) -> list[int]:
    """How many bands each domain has. Grey images count as colour ones among those.

    Writers mark a fourth band as alpha unasked, so it counts if it does not look like
    transparency and every image has it. Any other alpha band counts only if `--bands` names it.
    """
    rasters = [[seen.raster for seen in domain if seen.raster] for domain in domains]
    everywhere = len({raster.bands for domain in rasters for raster in domain}) == 1
    is_soft = any(seen.has_soft_alpha for domain in domains for seen in domain)
    counts = []
    for domain in rasters:
        is_named = any(
            r.has_alpha and r.bands in (rules.bands or ()) and r.bands > 3 for r in domain
        )
        keeps_alpha = is_named or (everywhere and is_soft)
        own = Counter(r.bands - (r.has_alpha and not keeps_alpha) for r in domain)
        counts.append(3 if set(own) == {1, 3} else own.most_common(1)[0][0])
    return counts


def scaling_for(
    samples: Sequence[Seen], count: int, rules: ReadingRules
) -> tuple[Scaling, list[str]]:
    """A domain's scaling, and what to warn of. 8-bit images keep their values unless told to."""
    read = [(s.raster, s.pixels) for s in samples if s.raster and s.pixels is not None]
    deep = [(raster, pixels) for raster, pixels in read if raster.dtype != "uint8"]
    (first, _), notes = (deep or read)[0], []
    if other := next(
        (r for r, _ in deep if (r.dtype.kind == "f") != (first.dtype.kind == "f")), None
    ):
        raise UserError(
            f"{first.path} holds {first.dtype} values and {other.path} {other.dtype}, so one pair "
            "of limits is unlikely to fit both. Save all of a domain's images alike."
        )
    if deep and len(deep) < len(read):
        shallow = next(raster for raster, _ in read if raster.dtype == "uint8")
        notes.append(
            f"{shallow.path} has 8 bits, and {first.path} holds {first.dtype} values. The 8-bit "
            "images keep their values, and the limits are for the others."
        )
    orders = (raster.colour_order for raster, _ in read if raster.colour_order)
    colour_order = () if rules.bands or count < 3 else next(orders, (1, 2, 3))
    bands = rules.bands or colours_first(colour_order, count)
    if outside := [band for band in bands if not 1 <= band <= count]:
        raise UserError(
            f"--bands names {some(outside)}, and {first.path} has the bands 1 to {count}."
        )
    scaling = Scaling(first.dtype.name, count, bands, [0] * len(bands), [255] * len(bands))
    declared = {raster.nodata for raster, _ in read}
    nodata = declared.pop() if rules.nodata is None and len(declared) == 1 else rules.nodata
    scaling = replace(
        scaling, nodata=nodata if _is_finite(nodata) else None, colour_order=colour_order
    )
    for raster, pixels in read:
        scaling.selected(pixels, raster)  # It refuses a file with other bands.
    if deep and scaling.nodata is None and rules.nodata is None:
        scaling = replace(scaling, nodata=_undeclared_no_data(scaling, deep))
    if rules.value_range not in (None, "auto"):
        return with_given_limits(scaling, rules.value_range), notes
    if deep or rules.value_range:
        scaling, fills = with_limits(scaling, deep or read)
        notes += [
            f"The value {fill:g} is common in {first.path.parent} and far from all others, so the "
            f"limits leave it out. If it marks pixels with no data, pass --nodata={fill:.9g}."
            for fill in sorted(fills - {scaling.nodata})
        ]
    return scaling, notes


def _undeclared_no_data(
    scaling: Scaling, samples: Sequence[tuple[Raster, np.ndarray]]
) -> float | None:
    """A common value far from all others, if it fills gaps. In a picture it is black or white."""
    first = samples[0][0]
    is_scene = isinstance(first, Tiff) and bool(first.georeference)

    def fills_every_band(value: float) -> bool:
        return any((scaling.selected(stored, r) == value).all(2).any() for r, stored in samples)

    fills = sorted(filter(fills_every_band, with_limits(scaling, samples)[1]))
    marks = [fill for fill in fills if is_scene or _is_usual_fill(fill)]
    # In a map of heights or of counts, 0 is a value like any other.
    if len(marks) > 1 or (marks == [0] and len(scaling.bands) < 3):
        raise UserError(
            f"The value {some(f'{mark:g}' for mark in marks)} is common in {first.path.parent} and "
            f"far from all others. If it marks pixels with no data, pass --nodata={marks[0]:.9g}, "
            "and save every gap so. If it is data, pass --nodata=nan."
        )
    return marks[0] if marks else None


def _is_usual_fill(value: float) -> bool:
    is_extreme = value in (-(2**15), 1 - 2**15, -(2**31)) or abs(value) > 1e30
    return is_extreme or bool(re.fullmatch(r"-9{2,}|9{4,}", f"{value:.9g}"))


def _is_finite(value: float | None) -> bool:
    """NaN and infinity always mean no data, and JSON cannot hold them."""
    return value is not None and math.isfinite(value)

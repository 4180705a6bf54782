"""Robust limits of a domain's values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from mmuda.io.intensities import PERCENTILES, SOFT_TISSUE, intensities_of
from mmuda.io.raster import Raster
from mmuda.io.scaling import Scaling
from mmuda.utils.errors import UserError

ValueRange = Literal["auto"] | tuple[float, float]

_SAMPLED = 2**20  # pixels of a domain
_STRIP_ROWS, _STRIPS = 64, 32  # that stand for a scene that is read by window
_READ_WHOLE = 2**25  # pixels


def parts_of(raster: Raster, page: int) -> Iterator[np.ndarray]:
    """A page, or evenly spaced strips of a scene that is too large to read quickly."""
    if not raster.reads_windows or math.prod(raster.size) <= _READ_WHOLE:
        yield raster.read_with_gaps(page)
        return
    rows = min(_STRIP_ROWS, raster.height)
    for top in np.linspace(0, raster.height - rows, _STRIPS).astype(int).tolist():
        yield raster.read_with_gaps(page, (top, 0, rows, raster.width))


def sample_pixels(parts: Sequence[np.ndarray], pages: int) -> np.ndarray:
    """Random pixels × 1 × bands of a page, as its share of a domain that has so many pages."""
    rng, count = np.random.default_rng(0), max(_SAMPLED // (pages * len(parts)), 16)
    samples = []
    for part in parts:
        height, width = part.shape[:2]
        places = rng.integers(height * width, size=min(count, height * width))
        samples.append(part[places // width, places % width])
    return np.concatenate(samples)[:, None]


def with_limits(
    scaling: Scaling, samples: Sequence[tuple[Raster, np.ndarray]]
) -> tuple[Scaling, set[float]]:
    """`scaling` with each band's percentiles as its limits, and the fill values left out of them.

    Args:
        samples: each page's file, and what `sample_pixels` gave for it.
    """
    if volumes := [raster for raster in dict(samples) if raster.intensities]:
        return _for_volumes(scaling, volumes), set()
    columns = []
    for raster, stored in samples:
        pixels = scaling.selected(stored, raster)[..., : len(scaling.bands)]
        invalid = scaling.invalid(stored, raster)[..., : len(scaling.bands)]
        columns.append(np.where(invalid, np.nan, pixels.astype(float)))
    low, high, fills = [], [], set[float]()
    for band, values in zip(scaling.bands, np.concatenate(columns)[:, 0].T, strict=True):
        values = values[~np.isnan(values)]
        if not values.size:
            raise UserError(
                f"Band {band} of {samples[0][0].path} and the images beside it holds no data. "
                "Check --nodata, or leave the band out with --bands."
            )
        fills |= (own := _fill_values(values))
        values = values[~np.isin(values, list(own))]
        limits = np.percentile(values, PERCENTILES, method="nearest")
        if limits[0] == limits[1]:  # Nearly all is one value, so the rare rest sets the range.
            limits = np.array([values.min(), values.max()])
        low.append(float(limits[0]))
        high.append(
            float(limits[1] if limits[1] > limits[0] else limits[0] + max(abs(limits[0]), 1))
        )
    return replace(scaling, low=low, high=high, by_volume=()), fills


def _for_volumes(scaling: Scaling, volumes: Sequence[Raster]) -> Scaling:
    """CT has the same limits in every domain. Other bands' limits only serve what is no volume."""
    rows = [[own.intensities[min(b, own.bands) - 1] for b in scaling.bands] for own in volumes]
    low, high, are_ct = np.median(rows, 0).T
    return replace(
        scaling,
        low=np.where(are_ct > 0.5, SOFT_TISSUE[0], low).tolist(),
        high=np.where(are_ct > 0.5, SOFT_TISSUE[1], high).tolist(),
        by_volume=[band for band, ct in zip(scaling.bands, are_ct, strict=True) if ct <= 0.5],
    )


def with_own_limits(scaling: Scaling, stored: np.ndarray) -> Scaling:
    """For height × width × bands that come with no volume, where a volume would have its own."""
    low, high = [*scaling.low], [*scaling.high]
    for number, band in enumerate(scaling.bands):
        if band in scaling.by_volume and band <= stored.shape[2]:
            low[number], high[number], _ = intensities_of(stored[None, ..., band - 1])
    return replace(scaling, low=low, high=high) if scaling.by_volume else scaling


def with_range(scaling: Scaling, given: ValueRange, rasters: Sequence[Raster]) -> Scaling:
    """`scaling` with the limits that `--range` gives, for files like `rasters`."""
    scaling = replace(scaling, dtype=rasters[0].dtype.name)
    if given != "auto":
        return with_given_limits(scaling, given)
    pages = [(r, page) for r in rasters for page in range(0, r.pages, math.ceil(r.pages / 16))]
    pages = pages[:: math.ceil(len(pages) / 200)]
    samples = [(r, sample_pixels([*parts_of(r, page)], len(pages))) for r, page in pages]
    return with_limits(scaling, samples)[0]


def with_given_limits(scaling: Scaling, limits: tuple[float, float]) -> Scaling:
    low, high = limits
    if not (math.isfinite(low) and math.isfinite(high) and low < high):
        raise UserError(f"--range LO:HI needs LO below HI, not {low:g}:{high:g}.")
    count = len(scaling.bands)
    return replace(scaling, low=[low] * count, high=[high] * count, by_volume=())


def _fill_values(values: np.ndarray) -> set[float]:
    """The lowest or highest value, if it is common and lies far from all others, as -9999 does."""
    levels = np.unique(values)
    if len(levels) < 32:  # A drawing has few levels, and its background is one of them.
        return set()
    spread = np.ptp(
        np.percentile(values[(values > levels[0]) & (values < levels[-1])], PERCENTILES)
    )
    ends = [(levels[0], levels[1]), (levels[-1], levels[-2])]
    apart = [float(level) for level, nearest in ends if abs(level - nearest) > spread / 4]
    return {level for level in apart if 100 * np.mean(values == level) >= PERCENTILES[0]}

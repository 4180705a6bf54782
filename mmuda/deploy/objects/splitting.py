"""Telling objects that touch apart, by a watershed from their cores."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from skimage.measure import label
from skimage.segmentation import watershed

from mmuda.io.masks import IGNORE

# A core's pixels are less likely than this, out of 255, to be on a rim. It is far under a half,
# since one weak pixel in the rim between two objects would join their cores.
_CORE = 4
_LEAST_CORE = 4  # pixels
_AT_ONCE, _MARGIN = 2**22, 2**21  # pixels that are split together, and that are seen on each side


def split(kinds: np.ndarray, rims: np.ndarray, rimmed: Sequence[int]) -> np.ndarray:
    """`kinds` with a value of its own for each object of the kinds in `rimmed`.

    A part with no core keeps its kind, and so stays one object.
    """
    found, last = kinds.astype(np.int32), IGNORE
    for inside in filter(np.any, (kinds == kind for kind in rimmed)):
        cores, count = label(inside & (rims < _CORE), return_num=True, connectivity=1)
        cores[(np.bincount(cores.ravel()) < _LEAST_CORE)[cores]] = 0
        # Cores flood in the order of their pixels, so a tie falls alike in any piece of a scene.
        heights = rims.astype(float)
        heights[cores > 0] = np.arange(-np.count_nonzero(cores), 0)
        grown = watershed(heights, cores, connectivity=kinds.ndim, mask=inside)
        found[grown > 0] = last + grown[grown > 0]
        last += count
    return found


def split_blocks(
    blocks: Iterable[tuple[np.ndarray, np.ndarray]], rimmed: Sequence[int]
) -> Iterator[tuple[np.ndarray, Any]]:
    """What `split` gives for each block of kinds and rims, and for the row above it, if any.

    Blocks are split several at a time, with a margin of others. The values mean nothing from one
    such group to the next, which is why the row above comes with each block.
    """
    held: list[tuple[np.ndarray, np.ndarray]] = []
    done = 0  # how many of `held` have been given out, and are kept as a margin

    def given(stop: int) -> Iterator[tuple[np.ndarray, Any]]:
        kinds, rims = map(np.concatenate, zip(*held, strict=True))
        found, tops = split(kinds, rims, rimmed), np.cumsum([0, *(len(own) for own, _ in held)])
        for top, bottom in zip(tops[done:stop], tops[done + 1 :], strict=False):
            yield found[top:bottom], found[top - 1] if top else None

    for block in blocks:
        held.append(block)
        stop = _margin_of(held)
        if sum(own.size for own, _ in held[done:stop]) >= _AT_ONCE:
            yield from given(stop)
            first = _margin_of(held[:stop])
            held, done = held[first:], stop - first
    if held:
        yield from given(len(held))


def _margin_of(held: Sequence[tuple[np.ndarray, np.ndarray]]) -> int:
    """The index of the first of the last blocks that make up a margin."""
    sizes = np.cumsum([own.size for own, _ in reversed(held)])
    return max(len(held) - 1 - int(np.searchsorted(sizes, _MARGIN)), 0)

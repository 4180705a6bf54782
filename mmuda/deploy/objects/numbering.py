"""Giving each object in a mask of any number of dimensions a number of its own."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.measure import label

from mmuda.deploy.objects.splitting import split_blocks
from mmuda.io.masks import IGNORE


def number_objects(
    ids: np.ndarray, classes: Sequence[int], rims: np.ndarray | None = None
) -> np.ndarray:
    """What `Numbering` gives for class ids that fit in memory. With `rims`, all are split."""
    if rims is None:
        return next(Numbering([ids], classes).labels([ids]))
    return next(Numbering([(ids, rims)], classes, classes).labels([(ids, rims)]))


class Numbering:
    """Numbers the connected parts of each class from 1, in the order of their first pixels.

    Pixels that share a corner are connected. The mask is read twice, a block at a time, and an
    object that crosses blocks gets one number.

    Args:
        blocks: the mask's class ids, cut along its first axis.
        classes: the ids of the classes that form objects.
        rimmed: those of them whose parts are split. Each block is then a pair of ids and rims.

    Attributes:
        count: how many objects there are.
    """

    def __init__(
        self, blocks: Iterable[Any], classes: Sequence[int], rimmed: Sequence[int] = ()
    ) -> None:
        self._rimmed = [index + 1 for index in rimmed]
        self._kinds = np.zeros(IGNORE + 1, np.uint8)  # 0 where there is no object
        self._kinds[list(classes)] = np.add(classes, 1)
        joins, above, total = [np.zeros((2, 0), np.int64)], None, 0
        for kinds, kinds_above, parts in self._parts(blocks):
            if above is not None:
                joins.append(_touching(kinds_above, above, kinds[0], parts[0]))
            above, total = parts[-1], max(total, int(parts.max()))
        first, second = np.concatenate(joins, 1)
        graph = coo_array((np.ones(len(first)), (first, second)), shape=(total + 1, total + 1))
        groups, numbers = connected_components(graph, directed=False)
        self.count: int = groups - 1
        self._numbers = numbers.astype(np.uint16 if self.count < 2**16 else np.int32)

    def labels(self, blocks: Iterable[Any]) -> Iterator[np.ndarray]:
        """Each pixel's object or 0, in 16 bits if they suffice. Give the same blocks again."""
        return (self._numbers[parts] for *_, parts in self._parts(blocks))

    def _parts(self, blocks: Iterable[Any]) -> Iterator[tuple[np.ndarray, Any, np.ndarray]]:
        """The connected parts within each block, numbered on from those of the blocks before."""
        total = 0
        for kinds, above in self._with_row_above(blocks):
            parts, count = label(kinds, return_num=True)
            parts[kinds > 0] += total
            total += count
            yield kinds, above, parts

    def _with_row_above(self, blocks: Iterable[Any]) -> Iterator[tuple[np.ndarray, Any]]:
        """Neighbouring pixels are of one object if they have one kind."""
        if self._rimmed:
            yield from split_blocks(((self._kinds[i], rims) for i, rims in blocks), self._rimmed)
            return
        above = None
        for ids in blocks:
            yield (kinds := self._kinds[ids]), above
            above = kinds[-1]


def _touching(
    kinds: np.ndarray, parts: np.ndarray, next_kinds: np.ndarray, next_parts: np.ndarray
) -> np.ndarray:
    """2×N pairs of parts of one class that touch between two neighbouring rows or slices."""
    next_kinds, next_parts, pairs = np.pad(next_kinds, 1), np.pad(next_parts, 1), []
    for starts in product(range(3), repeat=kinds.ndim):
        shifted = tuple(map(slice, starts, np.add(starts, kinds.shape)))
        alike = (kinds > 0) & (kinds == next_kinds[shifted])
        codes = parts[alike].astype(np.int64) << 32 | next_parts[shifted][alike]
        pairs.append(codes[np.diff(codes, prepend=0) != 0])  # Sorting every repeat would be slow.
    return np.stack(np.divmod(np.unique(np.concatenate(pairs)), 2**32))

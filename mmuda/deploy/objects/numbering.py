"""Giving each object in a mask of any number of dimensions a number of its own."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.measure import label

from mmuda.io.masks import IGNORE


def number_objects(ids: np.ndarray, classes: Sequence[int]) -> np.ndarray:
    """What `Numbering` gives for class ids that fit in memory."""
    return next(Numbering([ids], classes).labels([ids]))


class Numbering:
    """Numbers the connected parts of each class from 1, in the order of their first pixels.

    Pixels that share a corner are connected. The mask is read twice, a block at a time, and an
    object that crosses blocks gets one number.

    Args:
        blocks: the mask's class ids, cut along its first axis.
        classes: the ids of the classes that form objects.

    Attributes:
        count: how many objects there are.
    """

    def __init__(self, blocks: Iterable[np.ndarray], classes: Sequence[int]) -> None:
        self._kinds = np.zeros(IGNORE + 1, np.uint8)  # 0 where there is no object
        self._kinds[list(classes)] = np.add(classes, 1)
        joins, above, total = [np.zeros((2, 0), np.int64)], None, 0
        for kinds, parts in self._parts(blocks):
            if above is not None:
                joins.append(_touching(*above, kinds[0], parts[0]))
            above, total = (kinds[-1], parts[-1]), max(total, int(parts.max()))
        first, second = np.concatenate(joins, 1)
        graph = coo_array((np.ones(len(first)), (first, second)), shape=(total + 1, total + 1))
        groups, numbers = connected_components(graph, directed=False)
        self.count: int = groups - 1
        self._numbers = numbers.astype(np.uint16 if self.count < 2**16 else np.int32)

    def labels(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Each pixel's object or 0, in 16 bits if they suffice. Give the same blocks again."""
        return (self._numbers[parts] for _, parts in self._parts(blocks))

    def _parts(self, blocks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The connected parts within each block, numbered on from those of the blocks before."""
        total = 0
        for ids in blocks:
            kinds = self._kinds[ids]
            parts, count = label(kinds, return_num=True)
            parts[kinds > 0] += total
            total += count
            yield kinds, parts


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

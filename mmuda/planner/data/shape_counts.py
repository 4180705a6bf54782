"""How a set of masks' objects touch, and how their classes overlap."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mmuda.io.shape_labels import beside_another, combinations
from mmuda.io.shapes import Shapes


@dataclass
class ShapeCounts:
    """All but the last two are by class id.

    Attributes:
        numbered: the masks that tell the class's objects apart.
        objects, touching: its objects, and those of them that touch another.
        pixels: by each combination of classes.
        flat: the masks whose format has one class for each pixel.
    """

    numbered: Counter[int] = field(default_factory=Counter)
    objects: Counter[int] = field(default_factory=Counter)
    touching: Counter[int] = field(default_factory=Counter)
    pixels: Counter[frozenset[int]] = field(default_factory=Counter)
    flat: int = 0

    @classmethod
    def of(cls, shapes: Shapes, classes: int) -> Self:
        counts = cls(flat=not shapes.are_drawn)
        for index, numbers in shapes.numbers.items():
            counts.objects[index] = len(np.unique(numbers[numbers > 0]))
            counts.touching[index] = len(np.unique(numbers[beside_another(numbers, but=0)]))
            counts.numbered[index] = int(shapes.tells_objects_apart(counts.objects[index]))
        if shapes.are_drawn:
            codes, found = combinations(shapes, classes, (), overlaps=True)
            for planes, count in zip(found, np.bincount(codes.ravel()).tolist(), strict=False):
                counts.pixels[frozenset(planes)] += count
        return counts

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        total = cls()
        for part in parts:
            for name, own in vars(part).items():
                setattr(total, name, getattr(total, name) + own)
        return total

    def area(self, index: int) -> int:
        """All the class's pixels, in the masks that are not flat."""
        return sum(count for classes, count in self.pixels.items() if index in classes)

    def shares(self, classes: Sequence[str]) -> dict[str, float]:
        """The fraction of the pixels that each class has, for those that overlap another."""
        return {classes[index]: self.area(index) / self.pixels.total() for index in self.shared}

    @property
    def overlaps(self) -> dict[frozenset[int], int]:
        """The pixels of each combination of two classes or more, the commonest first."""
        return {classes: count for classes, count in self.pixels.most_common() if len(classes) > 1}

    @property
    def shared(self) -> dict[int, float]:
        """For each class that overlaps another, the fraction of its pixels that do."""
        classes = sorted(frozenset[int]().union(*self.overlaps))
        return {index: 1 - self.pixels[frozenset([index])] / self.area(index) for index in classes}

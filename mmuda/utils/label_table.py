"""The labels that a segmentor learns beyond the user's classes: overlaps, and objects' rims."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

Label = tuple[int, ...]


@dataclass(frozen=True)
class LabelTable:
    """A label is a set of planes. Plane `c` is class `c`, and plane `classes + c` is its rims.

    The first labels are the classes alone, so a mask of class ids is a mask of labels too.

    Attributes:
        classes: how many there are.
        further: the other labels. Each begins with the class that a flat mask shows for it.
        background: the class that stands for no other, if there is one.
    """

    classes: int
    further: Sequence[Sequence[int]]
    background: int | None = None

    @classmethod
    def of(cls, model: Mapping[str, Any]) -> Self | None:
        """That of a model's config, if it has one."""
        return cls(**stored) if (stored := model.get("label_table")) else None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"further": [list(label) for label in self.further]}

    @cached_property
    def labels(self) -> list[Label]:
        return [*((index,) for index in range(self.classes)), *map(tuple, self.further)]

    @cached_property
    def planes(self) -> np.ndarray:
        """Labels × planes, true where a label has a plane."""
        return np.array([np.isin(np.arange(2 * self.classes), label) for label in self.labels])

    @property
    def members(self) -> np.ndarray:
        """Labels × classes."""
        return self.planes[:, : self.classes]

    @property
    def shown(self) -> np.ndarray:
        """Each label's class in a flat mask."""
        return np.array([label[0] for label in self.labels], np.uint8)

    @cached_property
    def rimmed(self) -> list[int]:
        """The classes whose objects have rims."""
        return np.flatnonzero(self.planes[:, self.classes :].any(0)).tolist()

    @cached_property
    def overlaps(self) -> bool:
        return bool((self.members.sum(1) > 1).any())

    @property
    def layered(self) -> list[int]:
        """The classes that get a mask of their own. There are none unless some overlap."""
        return [i for i in range(self.classes) if self.overlaps and i != self.background]

    @property
    def outputs(self) -> int:
        """A head has one for each class, and one for each class's rims."""
        return self.classes + len(self.rimmed)

    def names(self, classes: Sequence[str]) -> list[str]:
        own = list(classes[: self.classes])
        planes = [*own, *(f"rim of {name}" for name in own)]
        return [" + ".join(planes[plane] for plane in label) for label in self.labels]

"""Where a volume's voxels lie in the patient, and how the volume is cut into slices."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations, product
from typing import Any, Self

import numpy as np

_THICK = 1.5  # times the other two spacings. Below that, the slices are axial.
_SAME_PLACE = 0.05  # of a voxel
# For slices along each of the patient's axes (left, posterior, superior), those of rows and columns
_PLANES = {0: (2, 1), 1: (2, 0), 2: (1, 0)}


@dataclass(frozen=True)
class Grid:
    """As ITK has it: in millimetres and LPS, and with the axis that is stored fastest first.

    Attributes:
        direction: a 3 × 3 matrix by rows, with a column for each axis.
        is_regular: False for DICOM slices that are unevenly spaced or sheared.
        is_2d: whether its file has only two axes.
    """

    size: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: tuple[float, ...]
    is_regular: bool = True
    is_2d: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, image: Any) -> Self:
        """Of a SimpleITK image or reader. A 2D image is one slice, and further axes are dropped."""
        count, direction = image.GetDimension(), np.eye(3)
        direction[:count, :count] = np.reshape(image.GetDirection(), (count, count))[:3, :3]
        return cls(
            (*image.GetSize(), 1)[:3],
            (*image.GetSpacing(), 1.0)[:3],
            (*image.GetOrigin(), 0.0)[:3],
            tuple(direction.ravel().tolist()),
            is_2d=count == 2,
        )

    @property
    def affine(self) -> np.ndarray:
        """From a voxel's indices to its place."""
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([self._directions * self.spacing, self.origin])
        return matrix

    @property
    def shape(self) -> tuple[int, ...]:
        """Slices, rows and columns."""
        return tuple(self.size[axis] for axis, _ in self.layout)

    @property
    def voxel_sides(self) -> tuple[float, ...]:
        """In millimetres, along slices, rows and columns."""
        return tuple(self.spacing[axis] for axis, _ in self.layout)

    @property
    def is_stored_as_sliced(self) -> bool:
        return self.layout == [(2, False), (1, False), (0, False)]

    @property
    def is_default(self) -> bool:
        """Whether it is what an array gets that is saved with no geometry."""
        is_upright = np.allclose(abs(self._directions), np.eye(3))
        return is_upright and set(self.spacing) == {1} and not any(self.origin)

    def sliced(self, stored: np.ndarray) -> np.ndarray:
        """A view of z × y × x voxels as slices × rows × columns. Any bands stay last."""
        axes = [2 - axis for axis, _ in self.layout]
        return np.moveaxis(stored, axes, range(3))[self._flips]

    def stored(self, slices: np.ndarray) -> np.ndarray:
        """The inverse of `sliced`."""
        return np.moveaxis(slices[self._flips], range(3), [2 - axis for axis, _ in self.layout])

    def indices_in(self, other: "Grid", indices: np.ndarray) -> np.ndarray:
        """Where N × 3 of its voxels lie in `other`, in fractions of that one's voxels."""
        matrix = np.linalg.solve(other.affine, self.affine)
        return np.asarray(indices @ matrix[:3, :3].T + matrix[:3, 3])

    def holds(self, indices: np.ndarray) -> bool:
        return bool(((indices >= -0.5) & (indices <= np.subtract(self.size, 0.5))).all())

    @property
    def corners(self) -> np.ndarray:
        """The indices of the eight outermost voxels, in the order that slicing gives them."""
        corners = np.empty((8, 3))
        for row, ends in enumerate(product((False, True), repeat=3)):
            for (axis, is_flipped), is_last in zip(self.layout, ends, strict=True):
                corners[row, axis] = (self.size[axis] - 1) * (is_last != is_flipped)
        return corners

    def has_slices_of(self, other: "Grid") -> bool:
        """Whether both have the same slices, in whatever order they store their voxels."""
        gaps = self.indices_in(other, self.corners) - other.corners
        return self.shape == other.shape and bool(abs(gaps).max() < _SAME_PLACE)

    @property
    def _directions(self) -> np.ndarray:
        return np.reshape(self.direction, (3, 3))

    @property
    def _flips(self) -> tuple[slice, ...]:
        return tuple(np.s_[:: -1 if is_flipped else 1] for _, is_flipped in self.layout)

    @cached_property
    def layout(self) -> list[tuple[int, bool]]:
        """The stored axis of slices, rows and columns, and whether it runs the other way."""
        directions = self._directions.round(4)

        def fit(axes: tuple[int, ...]) -> tuple[float, ...]:
            """An axis at 45 degrees fits two, and then only its direction may decide."""
            chosen = directions[:, axes]
            cosines = chosen.diagonal()
            return round(abs(cosines).sum(), 3), *(chosen * np.sign(cosines)).ravel()

        nearest = max(permutations(range(3)), key=fit)  # to each of the patient's axes
        across = nearest.index(self._slice_axis(axial=nearest[2]))
        layout = [(nearest[n], bool(directions[n, nearest[n]] < 0)) for n in range(3)]
        (rows, is_flipped), columns = (layout[n] for n in _PLANES[across])
        return [layout[across], (rows, is_flipped != (across != 2)), columns]  # The head is on top.

    def _slice_axis(self, axial: int) -> int:
        if not self.is_regular or self.size[2] == 1:
            return 2
        if 1 in self.size:
            return self.size.index(1)
        _, second, coarsest = sorted(self.spacing)
        return self.spacing.index(coarsest) if coarsest >= _THICK * second else axial

"""The objects of a volume, which reach across its slices."""

from collections.abc import Iterator, Sequence

import numpy as np

from mmuda.deploy.objects.finding import PageObjects
from mmuda.deploy.objects.measuring import Measures, Row, Spacing
from mmuda.deploy.objects.numbering import Numbering
from mmuda.io.grids import Grid
from mmuda.io.raster import Raster


class VolumeObjects:
    """Places are along the axes as the file stores them. A file of one slice is measured in 2D.

    Args:
        pages: one for each slice, whose strips have been read.
    """

    measures: Measures  # It is complete when `labels` has been read to its end.

    def __init__(self, raster: Raster, pages: Sequence[PageObjects]) -> None:
        assert raster.grid
        self._grid: Grid = raster.grid
        self._pages = pages
        self._is_flat = self._grid.size[2] == 1
        lengths = self._grid.spacing[::-1][self._is_flat :]
        self.spacing = Spacing(lengths, "mm") if raster.pixel_size else None

    def labels(self) -> Iterator[np.ndarray]:
        """Slices of the label volume."""
        grid, first = self._grid, self._pages[0]
        numbering = Numbering(first.to_number(self._slices()), first.counted, first.rimmed)
        self.measures = Measures(numbering.count, 2 if self._is_flat else 3)
        numbered = numbering.labels(first.to_number(self._slices()))
        for labels, kept in zip(numbered, self._slices(), strict=True):
            blocks = (labels, *kept[:3])
            self.measures.add(
                *([grid.stored(own)[0] for own in blocks] if self._is_flat else blocks)
            )
            yield labels[0]
        if not self._is_flat:
            self.measures.reorder([(2 - axis, flip) for axis, flip in grid.layout], grid.shape)

    def rows(self, name: str, classes: Sequence[str]) -> list[Row]:
        """Those of `objects.csv`, with each centroid in the patient's space too."""
        rows = [{"path": name, **row} for row in self.measures.objects(classes, self.spacing)]
        for row in rows if self.spacing else ():
            place = self._grid.affine @ [*(row.get(f"centroid_{axis}", 0) for axis in "xyz"), 1]
            row |= zip(("left", "posterior", "superior"), place[:3].round(2).tolist(), strict=True)
        return rows

    def _slices(self) -> Iterator[list[np.ndarray]]:
        for page in self._pages:
            yield [np.concatenate(strips)[None] for strips in zip(*page.kept(), strict=True)]

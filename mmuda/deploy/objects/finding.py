"""From a page's predicted strips to its numbered and measured objects."""

import pickle
import zlib
from collections.abc import Iterator
from typing import IO

import numpy as np

from mmuda.deploy.base import BasePredictor
from mmuda.deploy.objects.measuring import Measures
from mmuda.deploy.objects.numbering import Numbering
from mmuda.deploy.pages import Page


class PageObjects:
    """Objects are known only when the last row is, so the strips wait in the file `spool`."""

    measures: Measures  # It is complete when `labels` has been read to its end.

    def __init__(self, predictor: BasePredictor, spool: IO[bytes]) -> None:
        self._predictor, self._spool = predictor, spool
        self._spans: list[tuple[int, int]] = []

    def strips(self, page: Page) -> Iterator[np.ndarray]:
        """The predictor's strips of class ids, which must be read first."""
        top = 0
        for ids, confidence in self._predictor.confident_strips(page):
            outside = ~np.isin(ids, self._predictor.object_classes)
            intensity = page.intensity(top, top + len(ids))
            intensity[outside] = confidence[outside] = 0  # Zeros take next to no room.
            packed = zlib.compress(pickle.dumps((ids, intensity, confidence)), 1)
            self._spans.append((self._spool.seek(0, 2), len(packed)))
            self._spool.write(packed)
            top += len(ids)
            yield ids

    def labels(self) -> Iterator[np.ndarray]:
        """Strips of the label image."""
        numbering = Numbering(self._ids(), self._predictor.object_classes)
        self.measures = Measures(numbering.count, 2)
        for labels, kept in zip(numbering.labels(self._ids()), self.kept(), strict=True):
            self.measures.add(labels, *kept)
            yield labels

    def _ids(self) -> Iterator[np.ndarray]:
        return (ids for ids, _, _ in self.kept())

    def kept(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for start, length in self._spans:
            self._spool.seek(start)
            yield pickle.loads(zlib.decompress(self._spool.read(length)))

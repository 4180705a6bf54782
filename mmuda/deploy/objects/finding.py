"""From a page's predicted strips to its numbered and measured objects."""

import pickle
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from mmuda.deploy.base import BasePredictor, Strip
from mmuda.deploy.objects.measuring import Measures
from mmuda.deploy.objects.numbering import Numbering
from mmuda.deploy.pages import Page


class PageObjects:
    """Objects are known only when the last row is, so the strips wait in the file `spool`.

    Args:
        layer: where classes overlap, the one class whose objects these are.
    """

    measures: Measures  # It is complete when `labels` has been read to its end.

    def __init__(
        self, predictor: BasePredictor, spool: IO[bytes], layer: int | None = None
    ) -> None:
        self._predictor, self._spool = predictor, spool
        self.counted = predictor.object_classes if layer is None else [layer]
        self.rimmed = [index for index in predictor.rimmed if index in self.counted]
        self._spans: list[tuple[int, int]] = []

    def strips(self, page: Page) -> Iterator[np.ndarray]:
        """The predictor's strips of class ids, which must be read first."""
        top = 0
        for strip in self._predictor.confident_strips(page):
            self.add(strip, page.intensity(top, top + len(strip.ids)))
            top += len(strip.ids)
            yield strip.ids

    def add(self, strip: Strip, intensity: np.ndarray) -> None:
        inside = np.isin(strip.ids, self.counted)
        maps = [intensity, strip.confidence, *([strip.rims] if self.rimmed else ())]
        maps = [np.where(inside, own, 0) for own in maps]  # Zeros take next to no room.
        packed = zlib.compress(pickle.dumps((strip.ids, *maps)), 1)
        self._spans.append((self._spool.seek(0, 2), len(packed)))
        self._spool.write(packed)

    def labels(self) -> Iterator[np.ndarray]:
        """Strips of the label image."""
        numbering = Numbering(self.to_number(self.kept()), self.counted, self.rimmed)
        self.measures = Measures(numbering.count, 2)
        numbered = numbering.labels(self.to_number(self.kept()))
        for labels, kept in zip(numbered, self.kept(), strict=True):
            self.measures.add(labels, *kept[:3])
            yield labels

    def to_number(self, kept: Iterator[Any]) -> Iterator[Any]:
        """What `Numbering` needs of the blocks in `kept`."""
        return ((own[0], own[3]) if self.rimmed else own[0] for own in kept)

    def kept(self) -> Iterator[tuple[np.ndarray, ...]]:
        """Each strip's ids, intensity, confidence and any rims."""
        for start, length in self._spans:
            self._spool.seek(start)
            yield pickle.loads(zlib.decompress(self._spool.read(length)))


def add_layers(
    predictor: BasePredictor, layers: Mapping[int, PageObjects], page: Page
) -> Iterator[np.ndarray]:
    """As `PageObjects.strips`, for each of some overlapping classes. It gives the flat ids."""
    top = 0
    for ids, planes in predictor.layered_strips(page):
        intensity = page.intensity(top, top + len(ids))
        for index, objects in layers.items():
            mask, confidence, rims = (own[index] for own in planes)
            as_ids = np.arange(256, dtype=np.uint8)
            as_ids[:2] = index == 0, index  # Any other id stands for the rest of the image.
            objects.add(Strip(as_ids[mask], confidence, rims), intensity)
        top += len(ids)
        yield ids

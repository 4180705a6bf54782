"""Labels for one image of any size, whatever computes the logits."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmuda.deploy.pages import Page, page_of_array
from mmuda.deploy.resampling import at_one_scale
from mmuda.io.masks import IGNORE
from mmuda.io.overlays import object_classes
from mmuda.io.scaling import Scaling
from mmuda.models.label_layer import LabelLayer
from mmuda.models.rows import Rows, gathered
from mmuda.models.windows import Windows
from mmuda.runs.input_spec import InputSpec
from mmuda.utils.label_table import LabelTable

TILE = (1024, 1024)  # for a model that neither resizes nor has windows of its own
_FRAMES = 2  # along each side of a tile, for a model that keeps one scale
_MUCH = 2.5  # times the side of the training images


class Strip(NamedTuple):
    """Some rows of a prediction. `rims` is as `LabelLayer.rims` gives it."""

    ids: np.ndarray
    confidence: np.ndarray
    rims: Any


class BasePredictor(ABC):
    """An image is a `Page`, or an array of the values that a file would hold.

    Args:
        model: a `Trained` or an `Exported`.
        tile: a height and width. Each such window of an image is treated as an image.
        usual_tile: the tile if there is none, and `spec` neither resizes nor has windows.
    """

    def __init__(
        self, model: Any, tile: tuple[int, int] | None, spec: InputSpec, usual_tile: tuple[int, int]
    ) -> None:
        self.task: str = model.task
        self.classes: list[str] = model.classes
        self.palette, self.mask_values = model.palette, model.meta.get("mask_values")
        self.object_classes = object_classes(self.classes)
        self.table: LabelTable | None = model.label_table
        self.rimmed = self.table.rimmed if self.table else []
        self.layered_classes = self.table.layered if self.table else []
        self._layer = self.table and LabelLayer(self.table)
        self.spec, self.tile = spec, tile or (None if spec.resizes or spec.windows else usual_tile)
        if spec.frame and spec.resizes and not tile:  # A wider scene is not shrunk to fit.
            self.tile = (_FRAMES * spec.frame[0], _FRAMES * spec.frame[1])

    def watch(self) -> dict[Path, list[float]] | None:
        """From now on, this holds the `Familiar.distance` of each predicted file's pages.

        None if the model has no record of its run's images.
        """
        return None

    def read_with(self, scaling: Scaling) -> None:
        """Scale stored values in another way than the model's own."""
        self.spec = replace(self.spec, scaling=scaling)

    @abstractmethod
    def probabilities(self, image: np.ndarray | Page) -> Tensor:
        """A classifier's, for each class."""

    def classify(self, image: np.ndarray | Page) -> tuple[int, float]:
        """The class and its probability."""
        confidence, index = self.probabilities(image).max(0)
        return int(index), float(confidence)

    def segment(self, image: np.ndarray | Page) -> np.ndarray:
        """H×W class ids, with 255 where the image has no data."""
        page = self._page(image)
        return _whole(self.strips(page), page)

    def strips(self, page: Page) -> Iterator[np.ndarray]:
        """What `segment` gives, a few rows at a time."""
        return (ids for ids, _ in self._strips_with_logits(page))

    def confident_strips(self, page: Page) -> Iterator[Strip]:
        """As `strips`, with the probability of each pixel's class, and any rims."""
        for ids, logits in self._strips_with_logits(page):
            confidence, best = self._of_classes(logits).softmax(1).max(1, keepdim=True)
            rims = self._layer and self._layer.rims(logits).gather(1, best)[0, 0].cpu().numpy()
            yield Strip(ids, confidence[0, 0].cpu().numpy(), rims)

    def layered_strips(self, page: Page) -> Iterator[tuple[np.ndarray, Strip]]:
        """Where classes overlap: the flat ids, and a strip with a plane for each class.

        Its `ids` are 1 on the class's pixels, 255 where there is no data, and 0 elsewhere.
        """
        assert self._layer
        readers = (self._layer.layers, self._layer.probabilities, self._layer.rims)
        for ids, logits in self._strips_with_logits(page):
            layers, *others = (read(logits)[0].cpu().numpy() for read in readers)
            yield ids, Strip(np.where(ids == IGNORE, ids, layers), *others)

    def layers(self, image: np.ndarray | Page) -> np.ndarray:
        """K×H×W, as the `ids` of `layered_strips`."""
        page = self._page(image)
        return _whole((own.ids for _, own in self.layered_strips(page)), page)

    def work(self, size: tuple[int, int]) -> int:
        """For progress bars: a resized image takes a fixed time, and windows go by the area."""
        return size[0] * size[1] if self.tile or not self.spec.resizes else 2**20

    def size_warning(self, size: tuple[int, int]) -> str | None:
        """Why an image of this height and width may get a poor mask, if it may."""
        spec = self.spec
        if self.task != "segmentation" or not spec.resizes or spec.frame:
            return None
        # Checkpoints that do not record their images' sizes are judged by their input's size.
        shape = spec.size or spec.limits or size
        side = math.sqrt(math.prod(shape))
        smallest, largest = spec.image_sides or (side, side)
        seen = math.sqrt(math.prod(map(min, size, self.tile or size)))
        if seen > _MUCH * largest:
            tile = "x".join(str(round(length * largest / side)) for length in shape[::-1])
            return (
                f"is shrunk {seen / largest:.0f} times more than the training images were, so "
                f"small objects may vanish. If it shows a wider area, pass --tile {tile}."
            )
        if seen < smallest / _MUCH:
            return (
                f"is enlarged {smallest / seen:.0f} times more than the training images were. If "
                "it is a crop of such an image, predict the whole image instead."
            )
        return None

    def _page(self, image: np.ndarray | Page) -> Page:
        return image if isinstance(image, Page) else page_of_array(image, self.spec.scaling)

    @torch.no_grad()
    def _strips_with_logits(self, page: Page) -> Iterator[tuple[np.ndarray, Tensor]]:
        top = 0
        with self._watching(page):
            for strip in self._at_full_size(page).strips():
                ids = self._of_classes(strip)[0].max(0).indices.byte().cpu().numpy()
                if (missing := page.missing(top, top + len(ids))) is not None:
                    ids[missing] = IGNORE
                top += len(ids)
                yield ids, strip

    def _of_classes(self, logits: Tensor) -> Tensor:
        return self._layer.class_logits(logits) if self._layer else logits

    def _watching(self, page: Page) -> AbstractContextManager[None]:
        """Encloses the passes over a page."""
        return nullcontext()

    def _at_full_size(self, page: Page) -> Rows:
        return self._at_own_size(at_one_scale(page)).resized(page.size)

    def _at_own_size(self, page: Page) -> Rows:
        if self.tile and any(side > most for side, most in zip(page.size, self.tile, strict=True)):
            return self._slid(Windows.blended(self.tile), page)
        return self._of_page(page)

    def _slid(self, windows: Windows, page: Page) -> Rows:
        shape = (1, len(self.spec.mean), *page.size)
        pixels = Rows(shape, lambda *rows: torch.from_numpy(page.rows(*rows)).movedim(2, 0)[None])
        return windows.slide(
            self._of_tile, pixels, len(self.table.labels if self.table else self.classes)
        )

    def _of_tile(self, tile: Tensor) -> Rows:
        return self._of_pixels(tile[0].movedim(0, 2).numpy())

    @abstractmethod
    def _of_page(self, page: Page) -> Rows:
        """The logits of a page that is not cut into tiles, at its size."""

    @abstractmethod
    def _of_pixels(self, pixels: np.ndarray) -> Rows:
        """The logits of H×W×C scaled pixels, at their size."""


def _whole(strips: Iterator[np.ndarray], page: Page) -> np.ndarray:
    return gathered(([torch.from_numpy(own)] for own in strips), page.size[0])[0].numpy()

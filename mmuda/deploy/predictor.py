"""Predicting with a checkpoint's network."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mmuda.deploy.base import TILE, BasePredictor
from mmuda.deploy.pages import Page
from mmuda.deploy.preparation import Preparation
from mmuda.models.descriptors import describing
from mmuda.models.inference import SMALL_WINDOW, fits_one_pass, label_logits
from mmuda.models.rows import Rows
from mmuda.runs.familiar import Familiar
from mmuda.runs.input_spec import InputSpec
from mmuda.runs.trained import Trained


class Predictor(BasePredictor):
    """`tile` is a height and width. `spec` prepares images in place of the model's own way."""

    def __init__(
        self, trained: Trained, tile: tuple[int, int] | None = None, spec: InputSpec | None = None
    ) -> None:
        usual = TILE if fits_one_pass(trained.model, TILE) else SMALL_WINDOW
        super().__init__(trained, tile, spec or trained.input_spec, usual)
        self.trained, self.preparation = trained, Preparation(self.spec).to(trained.device)
        self._familiar: Familiar | None = None
        self._distances: dict[Path, list[float]] = {}

    def watch(self) -> dict[Path, list[float]] | None:
        self._familiar = Familiar.of(self.trained)
        return self._distances if self._familiar else None

    @torch.no_grad()
    def probabilities(self, image: np.ndarray | Page) -> Tensor:
        with self._watching(page := self._page(image)):
            return self.logits(page).flatten().softmax(0)

    @torch.no_grad()
    def logits(self, image: np.ndarray | Page) -> Tensor:
        """Labels × h × w, at the size of the network's input."""
        return label_logits(self.trained.model, self.inputs(image)).whole()[0]

    def inputs(self, image: np.ndarray | Page) -> Tensor:
        return self.preparation.of_image(self._page(image).rows())

    @contextmanager
    def _watching(self, page: Page) -> Iterator[None]:
        if self._familiar is None:
            yield
            return
        with describing(self.trained.model) as descriptors:
            yield
        distance = self._familiar.distance(descriptors.take()[0].cpu().numpy())
        self._distances.setdefault(page.raster.path, []).append(distance)

    def _of_page(self, page: Page) -> Rows:
        if self.spec.resizes:
            return self._of_pixels(page.rows())
        shape = (1, len(self.spec.mean), *page.size)
        inputs = Rows(shape, lambda *rows: self.preparation.of_image(page.rows(*rows)))
        return label_logits(self.trained.model, inputs)

    def _of_pixels(self, pixels: np.ndarray) -> Rows:
        model = self.trained.model
        logits = label_logits(model, self.preparation.of_image(pixels))
        return logits.resized(pixels.shape[:2], self.spec.aligns_corners(model))

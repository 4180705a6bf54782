"""Labels for one image of any size."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mmuda.deploy.pages import Page, page_of_array
from mmuda.deploy.preparation import Preparation
from mmuda.io.masks import IGNORE
from mmuda.models.inference import SMALL_WINDOW, fits_one_pass, predict_logits
from mmuda.models.rows import Rows
from mmuda.models.windows import Windows
from mmuda.runs.input_spec import InputSpec
from mmuda.runs.trained import Trained

_TILE = (1024, 1024)  # for a model that neither resizes nor has windows of its own
_MUCH = 2.5  # times the side of the training images


class Predictor:
    """An image is a `Page`, or an array of the values that a file would hold.

    Args:
        tile: a height and width. Each such window of an image is treated as an image.
        spec: how to prepare images, in place of the model's own way.
    """

    def __init__(
        self, trained: Trained, tile: tuple[int, int] | None = None, spec: InputSpec | None = None
    ) -> None:
        self.trained, self.spec = trained, spec or trained.input_spec
        self.preparation = Preparation(self.spec).to(trained.device)
        usual = _TILE if fits_one_pass(trained.model, _TILE) else SMALL_WINDOW
        self.tile = tile or (None if self.spec.resizes or self.spec.windows else usual)

    @torch.no_grad()
    def probabilities(self, image: np.ndarray | Page) -> Tensor:
        """A classifier's, for each class."""
        return predict_logits(self.trained.model, self.inputs(image)).whole().flatten().softmax(0)

    def classify(self, image: np.ndarray | Page) -> tuple[int, float]:
        """The class and its probability."""
        confidence, index = self.probabilities(image).max(0)
        return int(index), float(confidence)

    def segment(self, image: np.ndarray | Page) -> np.ndarray:
        """H×W class ids, with 255 where the image has no data."""
        return np.concatenate(list(self.strips(self._page(image))))

    @torch.no_grad()
    def strips(self, page: Page) -> Iterator[np.ndarray]:
        """What `segment` gives, a few rows at a time."""
        top = 0
        for strip in self._at_full_size(page).strips():
            ids = strip[0].max(0).indices.byte().cpu().numpy()
            if (missing := page.missing(top, top + len(ids))) is not None:
                ids[missing] = IGNORE
            top += len(ids)
            yield ids

    @torch.no_grad()
    def logits(self, image: np.ndarray | Page) -> Tensor:
        """K×h×w, at the size of the network's input."""
        return predict_logits(self.trained.model, self.inputs(image)).whole()[0]

    def inputs(self, image: np.ndarray | Page) -> Tensor:
        return self._prepared(self._page(image).rows())

    def work(self, size: tuple[int, int]) -> int:
        """For progress bars: a resized image takes a fixed time, and windows go by the area."""
        return size[0] * size[1] if self.tile or not self.spec.resizes else 2**20

    def size_warning(self, size: tuple[int, int]) -> str | None:
        """Why an image of this height and width may get a poor mask, if it may."""
        spec = self.spec
        if self.trained.task != "segmentation" or not spec.resizes:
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

    def _at_full_size(self, page: Page) -> Rows:
        model, shape = self.trained.model, (1, len(self.spec.mean), *page.size)
        if self.tile and any(side > most for side, most in zip(page.size, self.tile, strict=True)):
            pixels = Rows(
                shape, lambda *rows: torch.from_numpy(page.rows(*rows)).movedim(2, 0)[None]
            )
            return Windows.blended(self.tile).slide(self._of_tile, pixels, model.num_classes)
        if self.spec.resizes:
            return self._of_pixels(page.rows())
        return predict_logits(model, Rows(shape, lambda *rows: self._prepared(page.rows(*rows))))

    def _of_tile(self, tile: Tensor) -> Rows:
        return self._of_pixels(tile[0].movedim(0, 2).numpy())

    def _of_pixels(self, pixels: np.ndarray) -> Rows:
        model = self.trained.model
        logits = predict_logits(model, self._prepared(pixels))
        return logits.resized(pixels.shape[:2], self.spec.aligns_corners(model))

    def _prepared(self, pixels: np.ndarray) -> Tensor:
        spec, is_picture = self.spec, (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)
        if is_picture and spec.antialias and (size := spec.size_for(*pixels.shape[:2])):
            # With no float copy of a large image; the width first, as in an exported graph.
            resampling = Image.Resampling[spec.mode.upper()]
            narrowed = Image.fromarray(pixels).resize((size[1], len(pixels)), resampling)
            pixels = np.array(narrowed.resize(size[::-1], resampling))
        return self.preparation(torch.from_numpy(pixels)[None].to(self.trained.device))

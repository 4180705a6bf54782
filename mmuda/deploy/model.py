"""A trained model that is called on an image, for notebooks and scripts."""

import sys
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor, nn

from mmuda.deploy.base import BasePredictor
from mmuda.deploy.objects.files import object_rows
from mmuda.deploy.objects.finding import PageObjects, add_layers
from mmuda.deploy.objects.volumes import VolumeObjects
from mmuda.deploy.opening import open_predictor
from mmuda.deploy.pages import Page, page_of_array, pages_of
from mmuda.files import StrPath
from mmuda.io.in_memory import InMemory, image_pixels
from mmuda.io.limits import with_given_limits
from mmuda.io.overlays import outlined
from mmuda.io.raster import Raster
from mmuda.io.rasters import open_raster
from mmuda.io.scaling import Scaling
from mmuda.models.own.specs import admit
from mmuda.runs.choice import Chosen
from mmuda.utils.errors import UserError

AnyImage = StrPath | InMemory


class Model:
    """What `mmuda.load` returns.

    An image is a path, a PIL image, or an array of height × width or height × width × bands that
    holds the values as a file would, with colours in RGB order. A tensor may also have its bands
    first.

    Attributes:
        task: "segmentation" or "classification".
        classes: the names, in the order of their ids.
        chosen: which of the run's models this is: its `checkpoint`, the `model` ("adapted" or
            "source_only"), and a `sentence` that says why.
    """

    def __init__(self, predictor: BasePredictor, chosen: Chosen) -> None:
        self._predictor, self.chosen = predictor, chosen
        self.task, self.classes = predictor.task, predictor.classes

    def __repr__(self) -> str:
        return f"<mmuda model for {self.task}. {self.chosen.sentence}>"

    def __call__(self, image: AnyImage) -> np.ndarray | str | list[str]:
        """A segmentor's H×W class ids, with 255 for no data, or a classifier's class name.

        A stack or a video gives pages × H × W ids, or a list of names. A volume's ids have the
        shape and the order of SimpleITK's array of it, z × y × x.

        Where classes overlap, the result has a first axis with a mask of 0 and 1 for each class.
        """
        pages = self._pages(image)
        if self.task == "segmentation":
            if not self._predictor.layered_classes:
                return _joined([*map(self._predictor.segment, pages)], image)
            by_class = zip(*map(self._predictor.layers, pages), strict=True)
            return np.stack([_joined(masks, image) for masks in by_class])
        names = [self.classes[self._predictor.classify(page)[0]] for page in pages]
        return names[0] if len(names) == 1 else names

    def probabilities(self, image: AnyImage) -> dict[str, float]:
        """A classifier's probability of each class, for an image or a stack's first page."""
        self._require("classification", "probabilities")
        values = self._predictor.probabilities(next(self._pages(image))).tolist()
        return dict(zip(self.classes, values, strict=True))

    def overlay(self, image: AnyImage) -> Image.Image:
        """The image, or a stack's first page, with a segmentor's objects outlined."""
        self._require("segmentation", "overlay")
        page, palette = next(self._pages(image)), self._predictor.palette
        ids = self._predictor.segment(page)
        return Image.fromarray(outlined(page.shown(), ids, palette, self.classes))

    def objects(self, image: AnyImage) -> list[dict[str, Any]]:
        """A segmentor's objects, as the rows of `objects.csv`. `pandas.DataFrame` takes them."""
        self._require("segmentation", "objects")
        predictor, layered = self._predictor, self._predictor.layered_classes
        found: dict[Any, list[PageObjects]] = {
            index: [] for index in (predictor.object_classes if layered else [None])
        }
        name = "" if isinstance(image, InMemory) else Path(image).name
        with TemporaryFile() as spool:
            for page in self._pages(image):
                own = {index: PageObjects(predictor, spool, index) for index in found}
                deque(add_layers(predictor, own, page) if layered else own[None].strips(page), 0)
                for index, pages in found.items():
                    pages.append(own[index])
            return [row for own in found.values() for row in self._rows(name, page.raster, own)]

    def _rows(self, name: str, raster: Raster, pages: Sequence[PageObjects]) -> list[dict]:
        if raster.grid:
            volume = VolumeObjects(raster, pages)
            deque(volume.labels(), maxlen=0)
            return volume.rows(name, self.classes)
        for page in pages:
            deque(page.labels(), maxlen=0)
        return object_rows(name, raster, pages, self.classes)

    def _require(self, task: str, method: str) -> None:
        if self.task != task:
            raise UserError(f"`{method}` is for {task}, and this model is for {self.task}.")

    def _pages(self, image: AnyImage) -> Iterator[Page]:
        scaling = self._predictor.spec.scaling
        if isinstance(image, Image.Image | Tensor):
            image = image_pixels(image, "The image")
        if isinstance(image, np.ndarray):
            pages = iter([page_of_array(image, scaling)])
        else:
            pages = pages_of(open_raster(Path(image)), scaling)
        for page in pages:
            if warning := self._predictor.size_warning(page.size):
                warnings.warn(f"The image {warning}", stacklevel=3)
            yield page


def _joined(masks: Sequence[np.ndarray], image: AnyImage) -> np.ndarray:
    if isinstance(image, str | PathLike) and (grid := open_raster(image).grid):
        stored = np.ascontiguousarray(grid.stored(np.stack(masks)))
        return stored[0] if grid.is_2d else stored
    return masks[0] if len(masks) == 1 else np.stack(masks)


def load(
    run: StrPath,
    *,
    device: str | None = None,
    tile: tuple[int, int] | None = None,
    value_range: tuple[float, float] | None = None,
    model: nn.Module | None = None,
) -> Model:
    """Load a trained model, which gives what `mmuda predict` gives.

    Args:
        run: a finished work folder, for its chosen model, a checkpoint, or an exported ONNX file.
        device: "cpu", "cuda", "cuda:N" or "mps"; by default a GPU if there is one.
        tile: the width and height of windows that are each treated as an image.
        value_range: the values for black and white, such as (0, 1), if not the run's target's.
        model: if `adapt` was given an `nn.Module`, another of its kind. Its weights do not matter.

    Returns:
        A model that is called on a path, a PIL image or an array.

    Raises:
        UserError: if `run` is unfinished, or holds no checkpoint of mmuda.

    Examples:
        >>> mask = mmuda.load("run")("photo.jpg")
    """
    if model is not None:
        admit(model)
    predictor, chosen = open_predictor(Path(run), device, tile)
    if value_range:
        scaling = replace(predictor.spec.scaling or Scaling(), dtype="float32")
        predictor.read_with(with_given_limits(scaling, value_range))
    if chosen.model:
        print(chosen.sentence, file=sys.stderr)
    return Model(predictor, chosen)

"""The one way from normalised images to logits, for testing, predicting and judging alike."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmuda.models.protocol import Adaptable
from mmuda.models.rows import Rows
from mmuda.models.windows import Windows

SMALL_WINDOW = (512, 512)  # for an image over a model's `most_pixels`


def joint_logits(model: Adaptable, images: Tensor) -> Tensor:
    """A segmentor predicts from the sum of its heads' logits, and a classifier from their mean."""
    return _joined(model.coarse_logits(model.extract_feat(images)), model.task)


def _joined(heads: Sequence[Tensor], task: str) -> Tensor:
    stacked = torch.stack(list(heads))
    joint = stacked.sum(0) if task == "segmentation" else stacked.mean(0)
    return joint.to(torch.promote_types(joint.dtype, torch.float32))


def _joint_rows(model: Adaptable, heads: Sequence[Tensor]) -> Rows:
    """A segmentor's `joint_logits`, with no whole copy of the heads' own."""

    def read(start: int, stop: int) -> Tensor:
        return _joined([logits[:, :, start:stop] for logits in heads], model.task)

    return Rows(tuple(heads[0].shape), read, sum(logits.numel() for logits in heads))


def windows_of(model: Adaptable) -> Windows | None:
    return Windows.of(getattr(model, "test_cfg", None))


def fits_one_pass(model: Adaptable, size: Sequence[int]) -> bool:
    return math.prod(size) <= getattr(model, "most_pixels", math.inf)


def predict_logits(model: Adaptable, *args: Any, **kwargs: Any) -> Rows:
    """What `label_logits` gives, as the logits of the user's classes."""
    return as_classes(model, label_logits(model, *args, **kwargs))


def as_classes(model: Adaptable, logits: Rows) -> Rows:
    """Only a model with a `LabelLayer` has other labels than its classes."""
    if (layer := getattr(model, "label_layer", None)) is None:
        return logits
    shape = (logits.shape[0], layer.table.classes, *logits.shape[2:])
    return Rows(shape, lambda *rows: layer.class_logits(logits.read(*rows)), logits.held)


def label_logits(
    model: Adaptable,
    images: Tensor | Rows,
    size: Sequence[int] | None = None,
    coarse: bool = False,
    heads: Sequence[Tensor] | None = None,
) -> Rows:
    """Logits from whole images, or from the windows that the model's `test_cfg` names.

    Args:
        images: N×C×H×W, normalised.
        size: the height and width to resize the logits to; by default the images'.
        coarse: leave the logits of whole images at the heads' own resolution.
        heads: the `coarse_logits` of the whole images, if the caller has them, to save that pass.

    Returns:
        N×K×H×W logits, computed as their rows are read. A classifier's are N×K×1×1.
    """
    images = Rows.of(images) if isinstance(images, Tensor) else images
    aligned = getattr(model, "align_corners", False)

    def heads_of(piece: Tensor) -> Sequence[Tensor]:
        if heads and piece.shape == images.shape:
            return heads
        return model.coarse_logits(model.extract_feat(piece))

    def of_whole(piece: Tensor) -> Rows:
        if not fits_one_pass(model, piece.shape[2:]):
            windows = Windows.blended(SMALL_WINDOW)
            return windows.slide(in_one_pass, Rows.of(piece), model.num_classes)
        return in_one_pass(piece)

    def in_one_pass(piece: Tensor) -> Rows:
        return _joint_rows(model, heads_of(piece)).resized(piece.shape[2:], aligned)

    if model.task == "classification":
        return Rows.of(_joined(heads_of(images.whole()), model.task)[..., None, None])
    if windows := windows_of(model):
        logits = windows.slide(of_whole, images, model.num_classes)
    elif coarse and fits_one_pass(model, images.shape[2:]):
        logits = _joint_rows(model, heads_of(images.whole()))
    else:
        logits = of_whole(images.whole())
    return logits.resized(size, aligned) if size else logits

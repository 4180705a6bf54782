"""The one way from normalised images to logits, for testing, predicting and judging alike."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmuda.models.protocol import Adaptable
from mmuda.models.rows import Rows
from mmuda.models.windows import Windows


def joint_logits(model: Adaptable, images: Tensor) -> Tensor:
    """A segmentor predicts from the sum of its heads' logits, and a classifier from their mean."""
    heads = torch.stack(model.coarse_logits(model.extract_feat(images)))
    joint = heads.sum(0) if model.task == "segmentation" else heads.mean(0)
    return joint.to(torch.promote_types(joint.dtype, torch.float32))


def windows_of(model: Adaptable) -> Windows | None:
    return Windows.of(getattr(model, "test_cfg", None))


def predict_logits(
    model: Adaptable,
    images: Tensor | Rows,
    size: Sequence[int] | None = None,
    coarse: bool = False,
) -> Rows:
    """Logits from whole images, or from the windows that the model's `test_cfg` names.

    Args:
        images: N×C×H×W, normalised.
        size: the height and width to resize the logits to; by default the images'.
        coarse: leave the logits of whole images at the heads' own resolution.

    Returns:
        N×K×H×W logits, computed as their rows are read. A classifier's are N×K×1×1.
    """
    images = Rows.of(images) if isinstance(images, Tensor) else images
    aligned = getattr(model, "align_corners", False)

    def of_whole(piece: Tensor) -> Rows:
        return Rows.of(joint_logits(model, piece)).resized(piece.shape[2:], aligned)

    if model.task == "classification":
        return Rows.of(joint_logits(model, images.whole())[..., None, None])
    if windows := windows_of(model):
        logits = windows.slide(of_whole, images, model.num_classes)
    elif coarse:
        logits = Rows.of(joint_logits(model, images.whole()))
    else:
        logits = of_whole(images.whole())
    return logits.resized(size, aligned) if size else logits

"""Finding the class scores in whatever a user's network returns."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_LEAST_PROBABILITY = 1e-6
_MAIN_KEYS = ("out", "logits")
_QUERY_MASK_SIZE = (384, 384)  # at which the processor of Mask2Former joins its queries


def tensors_of(output: Any) -> Iterator[Tensor]:
    """In their order, but with a dict's main entry first and its auxiliary ones last."""
    if isinstance(output, Tensor):
        yield output
    elif isinstance(output, Mapping):
        for key in sorted(output, key=lambda key: (key not in _MAIN_KEYS, "aux" in str(key))):
            yield from tensors_of(output[key])
    elif isinstance(output, list | tuple):
        for item in output:
            yield from tensors_of(item)


def scores_in(output: Any, classes: int) -> Tensor | None:
    """The first of the largest tensors that have a channel per class, or one for two classes."""
    if isinstance(output, Mapping) and "masks_queries_logits" in output:
        output = _joined_queries(output["class_queries_logits"], output["masks_queries_logits"])
    tensors = [t for t in tensors_of(output) if t.is_floating_point()]
    with_channels = (t.unsqueeze(1) if t.ndim in (1, 3) else t for t in tensors)
    counts = (2, 1) if classes == 2 else (classes,)
    fitting = [t for t in with_channels if t.ndim in (2, 4) and t.shape[1] in counts]
    if isinstance(output, Mapping) and output.keys() & set(_MAIN_KEYS):
        fitting = fitting[:1]
    return max(fitting, key=lambda t: t.shape[-1] if t.ndim == 4 else 0, default=None)


def _joined_queries(classes: Tensor, masks: Tensor) -> Tensor:
    """Logits from a mask and a class for each query, as MaskFormer and its successors give them."""
    with torch.autocast(masks.device.type, enabled=False):
        masks = F.interpolate(masks.float(), _QUERY_MASK_SIZE, mode="bilinear").sigmoid()
        classes = classes.float().softmax(-1)[..., :-1]  # The last is "no object".
        scores = (classes.transpose(1, 2) @ masks.flatten(2)).unflatten(2, _QUERY_MASK_SIZE)
    return scores.clamp(min=_LEAST_PROBABILITY**2).log()


def last_activation(scores: Tensor) -> str | None:
    """Whether a "Sigmoid" or a "Softmax" follows the last layer. `scores` must have its graph."""
    step: Any = scores.grad_fn
    while step and not step.name().startswith(("Convolution", "Addmm", "Mm", "Linear")):
        if step.name().startswith(("Sigmoid", "Softmax")):
            are_probabilities = ((scores >= 0) & (scores <= 1)).all()
            return step.name().partition("Backward")[0] if are_probabilities else None
        step = next((earlier for earlier, _ in step.next_functions if earlier), None)
    return None


def as_logits(scores: Tensor, from_probabilities: bool, background: int | None = None) -> Tensor:
    """With a channel per class. The softmax of a single channel's two is its sigmoid.

    Args:
        background: where to insert the class that wins if no independent sigmoid is above 0.5.
    """
    if from_probabilities and scores.shape[1] > 1 and background is None:
        return scores.float().clamp(min=_LEAST_PROBABILITY).log()
    if from_probabilities:
        kept = scores.float().clamp(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        scores = (kept / (1 - kept)).log()
    if background is not None:
        channels = list(scores.split(1, 1))
        channels.insert(background, torch.zeros_like(channels[0]))
        return torch.cat(channels, 1)
    return scores if scores.shape[1] > 1 else torch.cat([-scores, scores], 1) / 2

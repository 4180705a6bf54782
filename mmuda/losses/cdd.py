"""Classifier determinacy disparity (Li et al. 2021)."""

from collections.abc import Callable

import torch
from torch import Tensor


def cdd(logits1: Tensor, logits2: Tensor) -> Tensor:
    """Γ per sample: the off-diagonal sum of p1·p2ᵀ, which is 1 − Σ_k p1[k]·p2[k]."""
    return 1 - (logits1.softmax(1) * logits2.softmax(1)).sum(1)


@torch.no_grad()
def class_weights(
    logits: Tensor,
    power: float,
    smoothing: float = 50.0,
    valid: Tensor | None = None,
    pool: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """(n + smoothing)^−power per sample, n being how many samples share its predicted class.

    Under a plain mean, large classes gain more from a shared border than small ones and swallow
    them. Samples outside the mask `valid` are not counted, and get weight 0. `pool` turns these
    samples' counts into those of a larger batch.
    """
    predicted = logits.max(1).indices
    counted = torch.ones_like(predicted) if valid is None else valid.long()
    counts = predicted.new_zeros(logits.shape[1])
    counts.scatter_add_(0, predicted.flatten(), counted.flatten())
    counts = pool(counts) if pool else counts
    per_class = (counts.to(logits.dtype) + smoothing).clamp(min=1) ** -power
    return per_class[predicted] * counted

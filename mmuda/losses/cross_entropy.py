"""The supervised loss."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.losses.term import Term

IGNORE = 255


def ignored_label(num_classes: int) -> int:
    """The label that means "none". A classifier of 256 classes or more has a class 255."""
    return IGNORE if num_classes <= IGNORE else -100


def cross_entropy(heads: Sequence[Tensor], labels: Tensor, temperature: float = 1.0) -> Term:
    """Cross-entropy of each head's logits over the labelled samples, summed over the heads."""
    ignored = ignored_label(heads[0].shape[1])
    totals = [
        F.cross_entropy(logits / temperature, labels, ignore_index=ignored, reduction="sum")
        for logits in heads
    ]
    return Term(torch.stack(totals).sum(), (labels != ignored).sum())


def weighted_cross_entropy(
    heads: Sequence[Tensor], labels: Tensor, weights: Tensor, valid: Tensor | None = None
) -> Term:
    """The mean is over all valid samples, whatever they weigh and also where labels are IGNORE."""
    ignored = ignored_label(heads[0].shape[1])
    losses = [F.cross_entropy(z, labels, ignore_index=ignored, reduction="none") for z in heads]
    return Term.mean_of(torch.stack(losses).sum(0) * weights, valid)

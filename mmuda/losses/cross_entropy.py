"""The supervised loss."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.losses.term import Term

IGNORE = 255


def cross_entropy(heads: Sequence[Tensor], labels: Tensor, temperature: float = 1.0) -> Term:
    """Cross-entropy of each head's logits over the labelled samples, summed over the heads."""
    totals = [
        F.cross_entropy(logits / temperature, labels, ignore_index=IGNORE, reduction="sum")
        for logits in heads
    ]
    return Term(torch.stack(totals).sum(), (labels != IGNORE).sum())

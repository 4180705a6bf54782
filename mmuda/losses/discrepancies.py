"""How far two heads' predictions differ, by the measures that BCDM's rivals use."""

import torch
import torch.nn.functional as F
from torch import Tensor


def l1_discrepancy(logits1: Tensor, logits2: Tensor) -> Tensor:
    """Per sample, the mean of |p1 − p2| over the classes."""
    return (logits1.softmax(1) - logits2.softmax(1)).abs().mean(1)


def sliced_wasserstein(
    logits1: Tensor,
    logits2: Tensor,
    valid: Tensor | None = None,
    directions: int = 128,
    squared: bool = True,
) -> Tensor:
    """One number, between the two sets of predictions, along fresh random directions."""
    axes = F.normalize(logits1.new_empty(directions, logits1.shape[1]).normal_(), dim=1)
    both = torch.stack([logits1, logits2]).softmax(2)
    if valid is not None:
        both = both * valid.unsqueeze(1)
    first, second = (axes @ both.movedim(2, 1).flatten(2)).sort(2).values
    return (first - second).square().mean() if squared else (first - second).abs().mean()

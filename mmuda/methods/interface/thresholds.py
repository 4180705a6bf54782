"""Confidence thresholds for pseudo-labels."""

import torch
from torch import Tensor, nn

from mmuda.methods.interface.tally import Tally

_BINS = 200


class ClassThresholds(nn.Module):
    """Per class, the lower of `limit` and the running median confidence, so rare classes survive.

    The thresholds move only in `advance`, so they are the same for every micro-batch.
    """

    history: Tensor

    def __init__(self, num_classes: int, limit: float, decay: float = 0.9) -> None:
        super().__init__()
        self.limit, self.decay = limit, decay
        self.register_buffer("history", torch.zeros(num_classes, _BINS))
        self.recent = Tally(num_classes, _BINS)

    def forward(self, confidence: Tensor, predicted: Tensor, valid: Tensor) -> Tensor:
        """Each sample's threshold. The valid ones are counted toward later thresholds."""
        bins = predicted * _BINS + (confidence * _BINS).long().clamp(0, _BINS - 1)
        counts = self.recent.values.view(-1)
        counts.scatter_add_(0, bins.flatten(), valid.flatten().to(counts))
        totals = self.history.sum(1, keepdim=True)
        medians = (self.history.cumsum(1) < totals / 2).sum(1).to(confidence) / _BINS
        return torch.where(totals[:, 0] > 0, medians, 1).clamp(max=self.limit)[predicted]

    def advance(self) -> None:
        self.history.mul_(self.decay).add_(self.recent.values)
        self.recent.values.zero_()

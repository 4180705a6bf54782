"""A mean teacher (Tarvainen and Valpola 2017) that weighs its pseudo-labels."""

import torch
from torch import Tensor

from mmuda import ranks
from mmuda.losses import Term
from mmuda.methods.interface.base import require_choice
from mmuda.methods.interface.batch import Batch, WeightedBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.shadow import Shadow


class Teacher(Shadow):
    """Its weights are a running mean of the network's.

    Args:
        decay: of that mean; it is 1 − 1/(step + 1) while that is less.
        weighting: every label weighs the "share" of the batch whose confidence reaches
            `threshold`, or each weighs its own "confidence".
        margins: shares of the rows, at the top and the bottom, whose labels weigh nothing.
    """

    def __init__(
        self,
        net: Network,
        decay: float = 0.999,
        weighting: str = "share",
        threshold: float = 0.968,
        margins: tuple[float, float] = (0, 0),
    ) -> None:
        super().__init__(net, live_norms=True)
        require_choice("weighting", weighting, "share", "confidence")
        if not all(0 <= share <= 1 for share in (decay, threshold, *margins)):
            raise ValueError("the teacher's decay, threshold and margins are shares from 0 to 1")
        self.decay, self.weighting = decay, weighting
        self.threshold, self.margins = threshold, margins

    def follow(self, net: Network, step: int) -> None:
        self.approach(net, 1 - min(1 - 1 / (step + 1), self.decay))

    def label(self, batch: Batch) -> WeightedBatch:
        confidence, labels = self(batch).mean_logits.softmax(1).max(1)
        weights = confidence
        if self.weighting == "share":
            weights = self._confident_share(confidence, batch.valid).expand_as(labels).clone()
        if labels.ndim == 3:
            height = labels.shape[1]
            top, bottom = (round(share * height) for share in self.margins)
            weights[:, :top] = weights[:, height - bottom :] = 0
        return WeightedBatch(images=batch.images, valid=batch.valid, labels=labels, weights=weights)

    def _confident_share(self, confidence: Tensor, valid: Tensor | None) -> Tensor:
        valid = torch.ones_like(confidence, dtype=torch.bool) if valid is None else valid
        counts = torch.stack([((confidence >= self.threshold) & valid).sum(), valid.sum()])
        return Term(*ranks.summed(counts).to(confidence.dtype)).mean

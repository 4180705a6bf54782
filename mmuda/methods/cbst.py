"""Class-Balanced Self-Training (Zou et al. 2018, https://arxiv.org/abs/1810.07911)."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mmuda.losses import IGNORE, Statistic, cross_entropy
from mmuda.methods.interface.base import Terms, Update
from mmuda.methods.interface.batch import Batch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.interface.rounds import InRounds
from mmuda.methods.interface.shadow import Shadow
from mmuda.methods.interface.tally import Tally
from mmuda.methods.source_only import SourceOnly
from mmuda.registry import METHODS

_BINS, _BINS_PER_NAT = 1024, 64  # of −ln(1 − confidence), since confidences crowd near 1


@METHODS.register_module()
class CBST(InRounds, SourceOnly):
    """In each round, a snapshot of the network labels the surest share of every class.

    Args:
        share, growth, largest_share: that share in the first round, per round, and at most.
    """

    name = "cbst"
    uses_target = True

    def __init__(
        self,
        weight: float = 1.0,
        rounds: int = 5,
        share: float = 0.2,
        growth: float = 0.05,
        largest_share: float = 0.5,
        **supervised: Any,
    ) -> None:
        super().__init__(**supervised)
        self.weight, self.rounds = float(weight), rounds
        self.share, self.growth, self.largest_share = share, growth, largest_share

    def build(self, net: Network) -> None:
        self.snapshot = Shadow(net, live_norms=False)
        self.confidences = Tally(len(net.classes), _BINS)  # of the round so far

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        if (number := int(progress * self.rounds)) != self._round:
            self._round = number
            self.snapshot.copy(net)
            self.confidences.values.zero_()
        thresholds = self._thresholds(min(self.share + self.growth * number, self.largest_share))

        def target(batch: Batch) -> Terms:
            taught = self.snapshot(batch)
            self._count(taught)
            p = taught.mean_logits.softmax(1)
            ratios, labels = (p.movedim(1, -1) / thresholds).max(-1)
            kept = ratios >= 1 if batch.valid is None else (ratios >= 1) & batch.valid
            loss = cross_entropy(net.forward(batch).logits, torch.where(kept, labels, IGNORE))
            return {
                "tgt": self.weight * self.source_weight * loss,
                "kept": Statistic.mean_of(kept.float(), batch.valid),
            }

        yield Update(self.name, ("backbone", "heads"), partial(self.source_loss, net), target)

    def _count(self, taught: Output) -> None:
        confidence, classes = taught.cell_logits.softmax(1).max(1)
        bins = (-_BINS_PER_NAT * (-confidence).log1p()).clamp(max=_BINS - 1).long()
        counts = self.confidences.values.view(-1)
        counts.index_add_(
            0, (classes * _BINS + bins).flatten(), taught.valid_cells.flatten().to(counts)
        )

    def _thresholds(self, share: float) -> Tensor:
        """Above 1 for a class that has not been predicted in this round."""
        below = self.confidences.values.cumsum(1)
        totals = below[:, -1:]
        bins = (below <= (1 - share) * totals).sum(1).to(below.dtype)
        return torch.where(totals[:, 0] > 0, 1 - (-bins / _BINS_PER_NAT).exp(), torch.inf)

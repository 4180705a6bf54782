"""Margin Disparity Discrepancy (Zhang et al. 2019, https://arxiv.org/abs/1904.05801)."""

from typing import Any

from torch import Tensor, nn

from mmuda.methods.dann import DANN
from mmuda.methods.interface.network import Network
from mmuda.registry import METHODS


@METHODS.register_module()
class MDD(DANN):
    """The discriminator is a classifier that agrees with the heads on the source alone.

    Args:
        margin: weight of the source's half of its loss.
    """

    name = "mdd"

    def __init__(self, margin: float = 4.0, **common: Any) -> None:
        super().__init__(**common)
        self.margin = float(margin)

    def build(self, net: Network) -> None:
        first, last = (
            nn.Linear(net.feature_channels, self.hidden),
            nn.Linear(self.hidden, len(net.classes)),
        )
        for layer in (first, last):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.zeros_(layer.bias)
        self.discriminator = nn.Sequential(first, nn.ReLU(), nn.Dropout(0.5), last)

    def strength(self, progress: float) -> float:
        return 0.1 * super().strength(progress)

    def domain_losses(self, features: Tensor, logits: Tensor) -> Tensor:
        agreement = self.discriminator(features).log_softmax(1).gather(1, logits.argmax(1, True))
        on_source, on_target = agreement[:, 0].chunk(2)
        return -self.margin * on_source - (1 - on_target.exp() + 1e-6).clamp(max=1).log()

"""Conditional Domain Adversarial Network (Long et al. 2018, https://arxiv.org/abs/1705.10667)."""

import math
from typing import Any

import torch
from torch import Tensor

from mmuda.methods.dann import DANN
from mmuda.methods.interface.network import Network
from mmuda.models import Discriminator
from mmuda.registry import METHODS

_PROJECTED = 1024


@METHODS.register_module()
class CDAN(DANN):
    """DANN on the outer product of predictions and features.

    Args:
        entropy_weights: CDAN+E, in which confident samples weigh more.
        largest_product: beyond so many values, fixed random projections stand in for it.
    """

    name = "cdan"
    of_features: Tensor
    of_classes: Tensor

    def __init__(
        self, entropy_weights: bool = False, largest_product: int = 4096, **common: Any
    ) -> None:
        super().__init__(**common)
        self.entropy_weights, self.largest_product = entropy_weights, largest_product

    def build(self, net: Network) -> None:
        size = net.feature_channels * len(net.classes)
        self.projects = size > self.largest_product
        if self.projects:
            self.register_buffer("of_features", torch.randn(net.feature_channels, _PROJECTED))
            self.register_buffer("of_classes", torch.randn(len(net.classes), _PROJECTED))
        inputs = _PROJECTED if self.projects else size
        self.discriminator = Discriminator(inputs, self.hidden, 1, batch_norm=True)

    def domain_losses(self, features: Tensor, logits: Tensor) -> Tensor:
        p = logits.softmax(1)
        if self.projects:
            joined = (features @ self.of_features) * (p @ self.of_classes) / math.sqrt(_PROJECTED)
        else:
            joined = (p[:, :, None] * features[:, None]).flatten(1)
        losses = super().domain_losses(joined, logits)
        if not self.entropy_weights:
            return losses
        weights = 1 + (-torch.special.entr(p).sum(1)).exp()
        return losses * weights / weights.mean()

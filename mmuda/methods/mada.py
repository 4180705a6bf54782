"""Multi-Adversarial Domain Adaptation (Pei et al. 2018, https://arxiv.org/abs/1809.02176)."""

from typing import Any

import torch
from torch import Tensor, nn

from mmuda.methods.dann import DANN, domain_cross_entropy
from mmuda.methods.interface.network import Network
from mmuda.models import Discriminator
from mmuda.registry import METHODS


@METHODS.register_module()
class MADA(DANN):
    """A discriminator for each class, which sees features scaled by that class's probability."""

    name = "mada"

    def __init__(self, hidden: int = 128, **common: Any) -> None:
        super().__init__(hidden=hidden, **common)

    def build(self, net: Network) -> None:
        # No BN: it would scale the features of a class that the batch lacks back up.
        self.discriminator = nn.ModuleList(
            Discriminator(net.feature_channels, self.hidden, 1) for _ in net.classes
        )

    def domain_losses(self, features: Tensor, logits: Tensor) -> Tensor:
        pairs = zip(self.discriminator.children(), logits.softmax(1).split(1, 1), strict=True)
        return domain_cross_entropy(torch.cat([critic(p * features) for critic, p in pairs], 1))

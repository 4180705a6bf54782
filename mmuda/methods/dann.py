"""Domain-Adversarial Neural Network (Ganin and Lempitsky 2015, https://arxiv.org/abs/1409.7495)."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmuda.losses import (
    Term,
    reverse_gradient,
)
from mmuda.methods.interface.base import Terms
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.one_step import OneStep
from mmuda.models import Discriminator
from mmuda.registry import METHODS


@METHODS.register_module()
class DANN(OneStep):
    """A discriminator learns to tell the domains' features apart, and the backbone to stop it.

    Args:
        hidden: the discriminator's width.
        ramp: the reversed gradient is scaled by λ = tanh(ramp · progress).
    """

    name = "dann"

    def __init__(
        self, weight: float = 1.0, hidden: int = 1024, ramp: float = 10.0, **common: Any
    ) -> None:
        super().__init__(weight, **common)
        self.hidden, self.ramp = hidden, float(ramp)

    def build(self, net: Network) -> None:
        self.discriminator: nn.Module = Discriminator(
            net.feature_channels, self.hidden, 1, batch_norm=True
        )

    def strength(self, progress: float) -> float:
        return math.tanh(self.ramp * progress)

    def terms(self, net: Network, source: Output, target: Output, progress: float) -> Terms:
        # As one batch: normalised apart, the domains would lose what sets them apart.
        features = torch.cat([source.features, target.features])
        logits = torch.cat([source.mean_logits, target.mean_logits]).detach()
        losses = self.domain_losses(reverse_gradient(features, self.strength(progress)), logits)
        return {"adv": Term.mean_of(losses)}

    def domain_losses(self, features: Tensor, logits: Tensor) -> Tensor:
        """One for each row; the source's are the first half."""
        return domain_cross_entropy(self.discriminator(features))


def domain_cross_entropy(verdicts: Tensor) -> Tensor:
    """Per row of a discriminator's logits, whose first half should say 1 and second half 0."""
    on_source, on_target = verdicts.chunk(2)
    return F.softplus(torch.cat([-on_source, on_target])).sum(1)

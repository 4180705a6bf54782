"""Domain-Adversarial Neural Network (Ganin and Lempitsky 2015, https://arxiv.org/abs/1409.7495)."""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F

from mmuda.losses import Term, reverse_gradient
from mmuda.methods.base import Terms, Update
from mmuda.methods.batch import Batch, LabelledBatch
from mmuda.methods.network import Network
from mmuda.methods.source_only import SourceOnly
from mmuda.models import Discriminator
from mmuda.registry import METHODS


@METHODS.register_module()
class DANN(SourceOnly):
    """A discriminator learns to tell the domains' features apart, and the backbone to stop it.

    Args:
        weight: of the domain loss.
        hidden: the discriminator's width.
        ramp: the reversed gradient is scaled by λ = tanh(ramp · progress).
        joint: pass both domains through the backbone as one batch.
    """

    name = "dann"
    tasks = ("classification",)
    uses_target = True

    def __init__(
        self,
        weight: float = 1.0,
        hidden: int = 1024,
        ramp: float = 10.0,
        joint: bool = True,
        **supervised: Any,
    ) -> None:
        super().__init__(**supervised)
        self.weight, self.hidden, self.ramp, self.joint = float(weight), hidden, float(ramp), joint

    def build(self, net: Network) -> None:
        self.discriminator = Discriminator(net.feature_channels, self.hidden, 1, batch_norm=True)

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        strength = math.tanh(self.ramp * progress)

        def both(source: LabelledBatch, target: Batch) -> Terms:
            outputs = net.forward_both(source, target, self.joint)
            # As one batch: normalised apart, the domains would lose what sets them apart.
            features = reverse_gradient(torch.cat([o.features for o in outputs]), strength)
            on_source, on_target = self.discriminator(features).chunk(2)
            domain = Term.mean_of(F.softplus(torch.cat([-on_source, on_target])))
            return self.source_terms(outputs[0], source) | {"adv": self.weight * domain}

        yield Update("dann", ("backbone", "heads", "discriminator"), both=both)

"""Transferable Adversarial Training (Liu et al., ICML 2019)."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.losses import (
    Term,
    entropy,
)
from mmuda.methods.interface.base import Terms, Update
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.shadow import Shadow
from mmuda.methods.source_only import SourceOnly
from mmuda.models import Discriminator
from mmuda.registry import METHODS

_PULL = 0.1  # back towards the unchanged features


@METHODS.register_module()
class TAT(SourceOnly):
    """The backbone is frozen. The heads learn to hold where features move to the other domain.

    Args:
        weight: multiplies all terms but the source's own.
        steps: of each gradient ascent.
        consistency: weight of the mean squared change of the target's predictions.
    """

    name = "tat"
    tasks = ("classification",)
    uses_target = True

    def __init__(
        self,
        weight: float = 1.0,
        steps: int = 20,
        consistency: float = 64.0,
        hidden: int = 256,
        **supervised: Any,
    ) -> None:
        super().__init__(**supervised)
        self.weight, self.steps = float(weight), steps
        self.consistency, self.hidden = float(consistency), hidden

    def build(self, net: Network) -> None:
        self.discriminator = Discriminator(net.feature_channels, self.hidden, 1, dropout=0)
        self.frozen = Shadow(net, live_norms=False)

    def start(self, net: Network) -> None:
        self.frozen.copy(net)

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        def source(batch: LabelledBatch) -> Terms:
            def loss(features: Tensor) -> Term:
                return self.source_terms(net.classify([features], batch), batch)["src"]

            features = self.frozen(batch).features
            moved = self._ascend(features, features, 2, partial(self._domain_loss, -1))
            with net.evaluating_heads():
                moved = self._ascend(moved, features, 3, loss)
            terms = self.source_terms(net.classify([features], batch), batch)
            added = {"moved": loss(moved), "is_source": 0.5 * self._domain_loss(-1, features)}
            return terms | {key: self.weight * term for key, term in added.items()}

        def target(batch: Batch) -> Terms:
            features = self.frozen(batch).features
            moved = self._ascend(features, features, 2, partial(self._domain_loss, 1))
            z, z_moved = (net.classify([x], batch).mean_logits for x in (features, moved))
            change = (z.softmax(1) - z_moved.softmax(1)).square().sum(1)
            added = {
                "change": self.consistency * Term.mean_of(change),
                "ent": 0.1 * math.log(z.shape[1]) * Term.mean_of(entropy(z)),
                "is_target": 0.5 * self._domain_loss(1, features),
            }
            return {key: self.weight * term for key, term in added.items()}

        yield Update(self.name, ("heads", "discriminator"), source, target)

    def _domain_loss(self, sign: int, features: Tensor) -> Term:
        return Term.mean_of(F.softplus(sign * self.discriminator(features)))

    def _ascend(
        self, moved: Tensor, origin: Tensor, size: float, loss: Callable[[Tensor], Term]
    ) -> Tensor:
        for _ in range(self.steps):
            moved = moved.detach().requires_grad_()
            term = loss(moved)
            gain = term.weight * term.mean - _PULL * (moved - origin).square().sum()
            moved = moved + size * torch.autograd.grad(gain, moved)[0]
        return moved.detach()

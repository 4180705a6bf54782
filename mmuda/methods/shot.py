"""Source Hypothesis Transfer (SHOT; Liang et al. 2020, https://arxiv.org/abs/2002.08546)."""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from mmuda.losses import Term, cross_entropy, entropy
from mmuda.methods.interface.base import Terms, Update
from mmuda.methods.interface.batch import Batch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.rounds import InRounds
from mmuda.methods.source_only import SourceOnly
from mmuda.registry import METHODS


@METHODS.register_module()
class SHOT(InRounds, SourceOnly):
    """With the heads fixed and no source, predictions are made confident and diverse.

    Args:
        weight: of the cross-entropy on labels from the nearest class centroid.
        diversity: weight of the entropy of the batch's mean prediction, which is maximised. Make
            it 0 if the target lacks some classes, or has them in very unequal numbers.
        rounds: how often the whole target is labelled anew. The paper does so in each of 15 epochs.
    """

    name = "shot"
    tasks = ("classification",)
    uses_source, uses_target, reads_indices, trains_norms = False, True, True, True
    labels: Tensor

    def __init__(
        self, weight: float = 0.3, diversity: float = 1.0, rounds: int = 15, **supervised: Any
    ) -> None:
        super().__init__(**supervised)
        self.weight, self.diversity, self.rounds = float(weight), float(diversity), rounds

    @property
    def cost(self) -> float:
        return 4

    def build(self, net: Network) -> None:
        self.register_buffer("labels", torch.zeros(len(self.whole_target), dtype=torch.long))

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        if self.weight and (number := int(progress * self.rounds)) != self._round:
            self._round = number
            self._label_the_target(net)

        def target(batch: Batch) -> Terms:
            logits = net.forward(batch).mean_logits
            spread = torch.special.entr(logits.softmax(1).mean(0) + 1e-12).sum()
            return {
                "ent": math.log(logits.shape[1]) * Term.mean_of(entropy(logits)),
                "div": self.diversity * Term.of_batch(-spread, len(batch)),
                "centroid": self.weight * cross_entropy([logits], self.labels[batch.indices]),
            }

        heads = {module for head in net.heads for module in head.modules()}
        with net.in_modes(lambda m: m not in heads and (m.training or isinstance(m, _BatchNorm))):
            yield Update(self.name, ("backbone",), target=target)

    @torch.no_grad()
    def _label_the_target(self, net: Network) -> None:
        with net.in_modes(lambda _: False):
            outputs = map(net.forward, self.whole_target.batches())
            rows = [(output.features, output.mean_logits.softmax(1)) for output in outputs]
        features, weights = map(torch.cat, zip(*rows, strict=True))
        features = F.normalize(F.pad(features, (0, 1), value=1))
        is_absent = F.one_hot(weights.argmax(1), weights.shape[1]).sum(0) == 0
        for _ in range(2):
            cosines = features @ F.normalize(weights.T @ features).T
            labels = cosines.masked_fill(is_absent | (weights.sum(0) == 0), -2).argmax(1)
            weights = F.one_hot(labels, weights.shape[1]).to(features)
        self.labels.copy_(labels)

"""Stepwise Adaptive Feature Norm (Xu et al. 2019, https://arxiv.org/abs/1811.07456)."""

import math
from typing import Any

from mmuda.losses import Term, entropy
from mmuda.methods.interface.base import Terms
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.one_step import OneStep
from mmuda.registry import METHODS


@METHODS.register_module()
class AFN(OneStep):
    """Asks every feature vector, of both domains, to be `step` longer than it is.

    Args:
        entropy_weight: of the target's mean entropy in nats, as a multiple of `weight`. The quoted
            figures of Office-31 and ImageCLEF have 2.
    """

    name = "afn"
    needs = frozenset({"bn_bottleneck"})

    def __init__(
        self, weight: float = 0.05, step: float = 1.0, entropy_weight: float = 0.0, **common: Any
    ) -> None:
        super().__init__(weight, **common)
        self.step, self.entropy_weight = float(step), float(entropy_weight)

    def terms(self, net: Network, source: Output, target: Output, progress: float) -> Terms:
        lengths = {"norm_src": source.features.norm(dim=1), "norm_tgt": target.features.norm(dim=1)}
        terms = {
            key: Term.mean_of((x - x.detach() - self.step).square()) for key, x in lengths.items()
        }
        if self.entropy_weight:
            nats = math.log(len(net.classes)) * entropy(target.mean_logits)
            terms["ent"] = self.entropy_weight * Term.mean_of(nats)
        return terms

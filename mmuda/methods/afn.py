"""Stepwise Adaptive Feature Norm (Xu et al. 2019, https://arxiv.org/abs/1811.07456)."""

from typing import Any

from mmuda.losses import Term
from mmuda.methods.interface.base import Terms
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.one_step import OneStep
from mmuda.registry import METHODS


@METHODS.register_module()
class AFN(OneStep):
    """Asks every feature vector, of both domains, to be `step` longer than it is."""

    name = "afn"
    needs = frozenset({"bn_bottleneck"})

    def __init__(self, weight: float = 0.05, step: float = 1.0, **common: Any) -> None:
        super().__init__(weight, **common)
        self.step = float(step)

    def terms(self, net: Network, source: Output, target: Output, progress: float) -> Terms:
        lengths = {"norm_src": source.features.norm(dim=1), "norm_tgt": target.features.norm(dim=1)}
        return {
            key: Term.mean_of((x - x.detach() - self.step).square()) for key, x in lengths.items()
        }

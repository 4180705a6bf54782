"""Minimum Class Confusion (Jin et al. 2020, https://arxiv.org/abs/1912.03699)."""

from typing import Any

from mmuda.losses import Term, class_confusion
from mmuda.methods.interface.base import Terms
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.one_step import OneStep
from mmuda.registry import METHODS


@METHODS.register_module()
class MCC(OneStep):
    """Lowers the probability that pairs of classes share; the logits are divided by `softening`."""

    name = "mcc"

    def __init__(self, softening: float = 2.5, **common: Any) -> None:
        super().__init__(**common)
        if softening <= 0:
            raise ValueError(f"softening must be above 0, not {softening}")
        self.softening = softening

    def terms(self, net: Network, source: Output, target: Output, progress: float) -> Terms:
        confusion = class_confusion(target.mean_logits / self.softening)
        return {"mcc": Term.of_batch(confusion, len(target.batch))}

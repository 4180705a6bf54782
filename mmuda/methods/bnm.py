"""Batch Nuclear-norm Maximization (Cui et al. 2020, https://arxiv.org/abs/2003.12237)."""

import torch

from mmuda.losses import Term
from mmuda.methods.interface.base import Terms
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.one_step import OneStep
from mmuda.registry import METHODS


@METHODS.register_module()
class BNM(OneStep):
    """Raises the mean singular value of the target's predictions: sure, and of many classes."""

    name = "bnm"

    def terms(self, net: Network, source: Output, target: Output, progress: float) -> Terms:
        values = torch.linalg.svdvals(target.mean_logits.softmax(1))
        return {"bnm": Term.of_batch(-values.mean(), len(target.batch))}

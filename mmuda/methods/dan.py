"""Deep Adaptation Network (Long et al. 2015, https://arxiv.org/abs/1502.02791)."""

from typing import Any

import torch
from torch import Tensor

from mmuda.losses import Term, gaussian_kernels, mmd
from mmuda.methods.interface.base import Terms, require_choice
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.one_step import OneStep
from mmuda.registry import METHODS


@METHODS.register_module()
class DAN(OneStep):
    """MMD between the domains' features, by its "linear" or "quadratic" `estimate`."""

    name = "dan"

    def __init__(self, estimate: str = "linear", **common: Any) -> None:
        super().__init__(**common)
        require_choice("estimate", estimate, "linear", "quadratic")
        self.linear = estimate == "linear"

    def terms(self, net: Network, source: Output, target: Output, progress: float) -> Terms:
        return {
            "mmd": Term.of_batch(mmd(self.kernel(source, target), self.linear), len(target.batch))
        }

    def kernel(self, source: Output, target: Output) -> Tensor:
        return gaussian_kernels(torch.cat([source.features, target.features]))

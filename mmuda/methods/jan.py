"""Joint Adaptation Network (Long et al. 2017, https://arxiv.org/abs/1605.06636)."""

from typing import Any

import torch
from torch import Tensor

from mmuda.losses import squared_distances
from mmuda.methods.dan import DAN
from mmuda.methods.interface.output import Output
from mmuda.registry import METHODS

_WIDTH = 0.92


@METHODS.register_module()
class JAN(DAN):
    """DAN, with a kernel that compares the predictions as well."""

    name = "jan"

    def __init__(self, estimate: str = "quadratic", **common: Any) -> None:
        super().__init__(estimate, **common)

    def kernel(self, source: Output, target: Output) -> Tensor:
        p = torch.cat([source.mean_logits, target.mean_logits]).softmax(1)
        return super().kernel(source, target) * (-squared_distances(p, p) / (2 * _WIDTH**2)).exp()

"""AdvEnt (Vu et al. 2019, https://arxiv.org/abs/1811.12833)."""

import math

from torch import Tensor

from mmuda.methods.adaptsegnet import AdaptSegNet
from mmuda.registry import METHODS


@METHODS.register_module()
class AdvEnt(AdaptSegNet):
    """AdaptSegNet on each class's part of the entropy."""

    name = "advent"

    def to_map(self, logits: Tensor) -> Tensor:
        log_p = logits.log_softmax(1)
        return -log_p.exp() * log_p / math.log(logits.shape[1])

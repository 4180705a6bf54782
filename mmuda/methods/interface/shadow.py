"""A copy of the network that no optimiser moves."""

import copy
from typing import Self

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmuda.methods.interface.batch import Batch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output


class Shadow(nn.Module):
    """It shares the network's frozen weights, and never drops anything out.

    Args:
        live_norms: BN that trains in the network uses batch statistics here too.
    """

    def __init__(self, net: Network, live_norms: bool) -> None:
        super().__init__()
        weights = dict(net.model.named_parameters())
        self._followed = [name for name, weight in weights.items() if weight.requires_grad]
        shared = {id(weight): weight for weight in weights.values() if not weight.requires_grad}
        self.model = copy.deepcopy(net.model, shared).requires_grad_(False)
        self.live_norms = live_norms
        self._net = Network(self.model, net.classes, net.autocast_type)

    def train(self, mode: bool = True) -> Self:
        super().train(mode and self.live_norms)
        live = [m for m in self.modules() if isinstance(m, _BatchNorm) and m.training]
        super().train(False)
        for norm in live:
            norm.train()
        return self

    def copy(self, net: Network) -> None:
        self.model.load_state_dict(net.model.state_dict())

    @torch.no_grad()
    def approach(self, net: Network, share: float) -> None:
        """Move the parameters that share of the way to the network's."""
        ours, theirs = (
            [weights[name] for name in self._followed]
            for weights in (dict(model.named_parameters()) for model in (self.model, net.model))
        )
        torch._foreach_lerp_(ours, theirs, share)

    @torch.no_grad()
    def forward(self, batch: Batch) -> Output:
        return self._net.forward(batch)

    @torch.no_grad()
    def features(self, batch: Batch) -> torch.Tensor:
        """The last feature map, without running the heads."""
        return self._net.features(batch)[-1]

"""Stochastic Classifiers (STAR; Lu et al., CVPR 2020)."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmuda.methods.clan import CLAN
from mmuda.methods.interface.base import Update
from mmuda.methods.interface.network import Network
from mmuda.methods.source_only import SourceOnly
from mmuda.methods.three_steps import ThreeSteps
from mmuda.models import BCDMHead
from mmuda.models.heads import output_layers
from mmuda.registry import METHODS

_DIGIT_HEAD_WIDTH = 256


class DrawnHeads(SourceOnly):
    """The two heads of each pass are draws of one, whose last layer has the weights μ + σ·ε.

    The network's first head is μ, and any other a copy of it.
    """

    noise: float | None

    def build(self, net: Network) -> None:
        layers = output_layers(net.heads[0])
        self.spread = nn.ParameterList(torch.zeros(layer.weight.shape) for layer in layers)  # ρ
        self._scale = _usual_noise(net.heads[0]) if self.noise is None else float(self.noise)

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        with net.replacing_heads(partial(self._two_draws, net)):
            yield from super().updates(net, progress)
        for other in list(net.heads)[1:]:
            other.load_state_dict(net.heads[0].state_dict())

    def _two_draws(self, net: Network, features: Sequence[Tensor]) -> list[Tensor]:
        """As one batch of twice the size, from one pass through the earlier layers."""
        with ExitStack() as hooks:
            for layer, rho in zip(output_layers(net.heads[0]), self.spread, strict=True):
                sigma = self._scale * F.softplus(rho - 2)
                hooks.enter_context(layer.register_forward_hook(partial(_with_noise, sigma)))
            return list(net.model.head_logits(net.heads[0], features).chunk(2))


@METHODS.register_module()
class STAR(DrawnHeads, ThreeSteps):
    """MCD's three steps, with drawn heads.

    Args:
        noise: multiplies σ. By default it is 1, or less for a head that it would drown.
    """

    name = "star"
    needs = frozenset()

    def __init__(self, k: int = 5, noise: float | None = None, **steps: Any) -> None:
        super().__init__(k=k, **steps)
        self.noise = noise


@METHODS.register_module()
class STAROnCLAN(DrawnHeads, CLAN):
    """The paper's segmentor. The draws differ already, so CLAN's term that parts the heads is 0."""

    name = "star"
    needs = frozenset()

    def __init__(self, noise: float | None = None, **clan: Any) -> None:
        super().__init__(diversity=0, **clan)
        self.noise = noise

    def build(self, net: Network) -> None:
        super().build(net)
        CLAN.build(self, net)


def _usual_noise(head: nn.Module) -> float:
    if isinstance(head, BCDMHead):
        return 0.01  # Its weights start at a hundredth of the size of the authors'.
    layers = output_layers(head)
    # ASPP sums tens of thousands of weights into a logit, and the digits' σ would drown it.
    summed = sum(layer.weight[0].numel() for layer in layers)
    is_wide = isinstance(layers[0], nn.Conv2d) and summed > _DIGIT_HEAD_WIDTH
    return (_DIGIT_HEAD_WIDTH / summed) ** 0.5 if is_wide else 1.0


def _with_noise(sigma: Tensor, layer: Any, inputs: tuple[Tensor], mean: Tensor) -> Tensor:
    apply: Any = F.linear
    if isinstance(layer, nn.Conv2d):
        apply = partial(F.conv2d, padding=layer.padding, dilation=layer.dilation)
    noises = [sigma * torch.randn_like(sigma) for _ in range(2)]
    return torch.cat([mean + apply(inputs[0], noise) for noise in noises])

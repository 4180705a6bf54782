"""The layers of a head that give the logits, and making two equal heads differ in them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from mmuda.models.decode_heads.deeplabv2_head import DeepLabV2Head

_NOISE = 0.1  # relative to the root mean square of a layer's weights


def output_layers(head: Any) -> list[Any]:
    if isinstance(head, DeepLabV2Head):
        return list(head.branches)
    if hasattr(head, "conv_seg"):
        return [head.conv_seg]
    return [layer for layer in head.modules() if isinstance(layer, nn.Linear | nn.Conv2d)][-1:]


@torch.no_grad()
def separate_equal_heads(heads: Sequence[nn.Module]) -> None:
    """Add noise to one head's output layers, and subtract it from the other's.

    Equal heads have no discrepancy and get equal gradients, so they would stay equal. The sum of
    their logits, and so the prediction, stays as it is.
    """
    first, second = heads
    if all(map(torch.equal, first.parameters(), second.parameters())):
        for own, other in zip(output_layers(first), output_layers(second), strict=True):
            size = _NOISE * own.weight.square().mean().sqrt()
            noise = size * torch.randn(own.weight.shape).to(own.weight)
            own.weight += noise
            other.weight -= noise

"""DeepLabv2's atrous spatial pyramid (Chen et al. 2018)."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from mmuda.models.kernels.products import product
from mmuda.registry import MODELS


@MODELS.register_module()
class DeepLabV2Head(BaseDecodeHead):
    """The sum of one dilated 3×3 convolution per rate, each straight to the class logits."""

    def __init__(
        self, in_channels: int, dilations: Sequence[int] = (6, 12, 18, 24), **kwargs: Any
    ) -> None:
        kwargs.setdefault("init_cfg", dict(type="Normal", layer="Conv2d", std=0.01))
        super().__init__(in_channels, channels=1, dropout_ratio=0, **kwargs)
        del self.conv_seg  # the branches are the classifier
        self.branches = nn.ModuleList(
            nn.Conv2d(self.in_channels, self.out_channels, 3, padding=rate, dilation=rate)
            for rate in dilations
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        features = self._transform_inputs(inputs)
        return reduce(torch.add, (branch(features) for branch in self.branches))


def fused_values(heads: Sequence[Any], inputs: Sequence[Tensor]) -> int:
    """How many values the matrix product of `fused_logits` gives."""
    count, _, height, width = heads[0]._transform_inputs(inputs).shape
    channels = sum(9 * branch.out_channels for head in heads for branch in head.branches)
    return count * channels * height * width


def fused_logits(heads: Sequence[Any], inputs: Sequence[Tensor]) -> list[Tensor]:
    """What each of several equally built heads gives, from one wide matrix product.

    A dilated 3×3 convolution is the sum of nine 1×1 ones, each shifted. `F.fold` makes that sum.
    """
    features = heads[0]._transform_inputs(inputs)
    by_rate = list(zip(*(head.branches for head in heads), strict=True))
    kernels = torch.cat([branch.weight for branches in by_rate for branch in branches])
    # Folding scatters where a convolution gathers, so the kernels are mirrored.
    weight = kernels.flip(2, 3).permute(0, 2, 3, 1).flatten(0, 2)
    taps = product(weight.expand(len(features), -1, -1), features.flatten(2))
    taps = taps.to(torch.promote_types(taps.dtype, torch.float32))
    biases = torch.cat([branch.bias for branches in by_rate for branch in branches])
    logits = biases.view(len(by_rate), -1, 1, 1).sum(0)
    for (branch, *_), own in zip(by_rate, taps.chunk(len(by_rate), 1), strict=True):
        logits = logits + F.fold(own, features.shape[2:], 3, branch.dilation, branch.padding)
    return list(logits.chunk(len(heads), 1))

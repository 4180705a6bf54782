"""DeepLabv2's atrous spatial pyramid (Chen et al. 2018)."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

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

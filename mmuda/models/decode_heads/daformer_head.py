"""DAFormer's decoder (Hoyer et al. 2022)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.models.decode_heads.sep_aspp_head import DepthwiseSeparableASPPModule
from torch import Tensor, nn

from mmuda.registry import MODELS


@MODELS.register_module()
class DAFormerHead(BaseDecodeHead):
    """Every stage is projected and enlarged to the first one's size, then fused by an ASPP.

    With no `dilations`, a 1×1 convolution fuses them, as in HRDA's attention head.
    """

    def __init__(
        self, channels: int = 256, dilations: Sequence[int] = (1, 6, 12, 18), **kwargs: Any
    ) -> None:
        kwargs.setdefault("norm_cfg", dict(type="BN"))
        super().__init__(channels=channels, input_transform="multiple_select", **kwargs)
        layers = dict(conv_cfg=self.conv_cfg, norm_cfg=self.norm_cfg, act_cfg=self.act_cfg)
        self.projections = nn.ModuleList(nn.Conv2d(c, channels, 1) for c in self.in_channels)
        if not dilations:
            self.branches = None
            self.fusion = ConvModule(len(self.in_channels) * channels, channels, 1, **layers)
            return
        self.branches = DepthwiseSeparableASPPModule(
            dilations=dilations,
            in_channels=len(self.in_channels) * channels,
            channels=channels,
            **layers,
        )
        self.fusion = ConvModule(len(dilations) * channels, channels, 3, padding=1, **layers)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        stages = self._transform_inputs(inputs)
        size = stages[0].shape[2:]
        enlarged = [
            F.interpolate(project(stage), size, mode="bilinear", align_corners=self.align_corners)
            for project, stage in zip(self.projections, stages, strict=True)
        ]
        joined = torch.cat(enlarged, 1)
        joined = torch.cat(self.branches(joined), 1) if self.branches else joined
        return self.cls_seg(self.fusion(joined))

"""A light U-Net decoder (Ronneberger et al. 2015, https://arxiv.org/abs/1505.04597)."""

from collections.abc import Sequence
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from mmuda.registry import MODELS


@MODELS.register_module()
class UNetNeck(nn.Module):
    """Takes the image and a backbone's maps, and gives one map at half the image's resolution.

    It has no normalisation layer, so a pixel's result does not depend on the size of its window.

    Args:
        in_channels: of the image, and then of each map from fine to coarse.
        channels: the decoder's width at each of them.
    """

    def __init__(self, in_channels: Sequence[int], channels: Sequence[int]) -> None:
        super().__init__()
        bands, *maps = in_channels
        edges = nn.Sequential(
            nn.Conv2d(bands, channels[0], 4, 2, 1), nn.ReLU(), *_block(channels[0], channels[0])
        )
        skips = [nn.Conv2d(own, width, 1) for own, width in zip(maps, channels[1:], strict=True)]
        self.skips = nn.ModuleList([edges, *skips])
        self.ups = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for narrow, wide in pairwise(channels))
        self.blocks = nn.ModuleList(_block(width, width) for width in channels[:-1])

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor]:
        *finer, decoded = (skip(maps) for skip, maps in zip(self.skips, inputs, strict=True))
        for skip, up, block in reversed([*zip(finer, self.ups, self.blocks, strict=True)]):
            decoded = block(skip + F.interpolate(up(decoded), skip.shape[2:], mode="bilinear"))
        return (decoded,)


def _block(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.LeakyReLU(0.1))

"""Joining a transformer's patch features with a path at the image's own resolution."""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmuda.registry import MODELS

_CELLS = 4  # that each patch predicts along each side


@MODELS.register_module()
class NativeNeck(nn.Module):
    """The patches say what an object is, and a small U-Net on the image says where its edges are.

    It takes what `DINOv2` gives, and returns one map at half the image's resolution. The U-Net sees
    only local contrast.

    Args:
        dropout: of the patch features' channels.
        patch_dropout: the probability that an image's U-Net must do without the patches.
        groups: of a group normalisation after each 3×3 convolution, which speeds learning up.
        perturbs: whether training varies the local contrast, for images that are not augmented.
    """

    def __init__(
        self,
        in_channels: int,
        hidden: int = 96,
        out_channels: int = 16,
        dropout: float = 0.1,
        patch_dropout: float = 0.15,
        bands: int = 3,
        groups: int | None = None,
        perturbs: bool = True,
    ) -> None:
        super().__init__()
        width, self.patch_dropout = out_channels, patch_dropout
        self.perturbs, block = perturbs, partial(_block, groups)
        self.project = nn.Sequential(
            nn.Dropout2d(dropout), nn.Conv2d(in_channels, hidden, 1), nn.GELU()
        )
        self.context = block(hidden, hidden)
        self.cells = nn.Sequential(nn.Conv2d(hidden, width * _CELLS**2, 1), nn.PixelShuffle(_CELLS))
        self.smooth = nn.Conv2d(hidden, width, 1)
        self.fine = nn.Sequential(block(bands, width, 4, 2), block(width, width))
        self.middle = nn.Sequential(block(width, 2 * width, 3, 2), block(2 * width, 2 * width))
        self.join = nn.Sequential(block(3 * width, 2 * width), nn.Conv2d(2 * width, width, 1))
        self.refine = block(width, width)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor]:
        images, *maps = inputs
        contrast = _local_contrast(images)
        contrast = _perturbed(contrast) if self.training and self.perturbs else contrast
        fine = self.fine(contrast.contiguous(memory_format=torch.channels_last))
        middle = self.middle(fine)

        patches = self.project(torch.cat(maps, 1))
        patches = patches + self.context(patches)
        cells = _like(self.cells(patches), middle) + _like(self.smooth(patches), middle)
        if self.training:
            cells = cells * (torch.rand_like(cells[:, :1, :1, :1]) >= self.patch_dropout)
        joined = self.join(torch.cat([middle, cells], 1)) + cells
        return (self.refine(fine + _like(joined, fine)),)


def _block(
    groups: int | None, in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1
) -> nn.Module:
    conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding=1)
    nn.init.kaiming_normal_(conv.weight)
    norm = [nn.GroupNorm(groups, out_channels)] if groups else []
    return nn.Sequential(conv, *norm, nn.ReLU(inplace=True))


def _like(maps: Tensor, other: Tensor) -> Tensor:
    return F.interpolate(maps, other.shape[2:], mode="bilinear")


def _local_contrast(images: Tensor) -> Tensor:
    """Each pixel less the mean of about 40 × 40 pixels around it, over their deviation."""

    def around(maps: Tensor) -> Tensor:
        return _like(F.avg_pool2d(F.avg_pool2d(maps, 8), 5, 1, 2, count_include_pad=False), maps)

    detail = images - around(images)
    variance = around(detail.square().mean(1, keepdim=True))
    # The image's typical variance keeps the noise of flat areas from being blown up.
    typical = (variance + 2e-4).log().mean((2, 3), keepdim=True).exp()
    return detail / (variance + typical / 2).sqrt()


def _perturbed(contrast: Tensor) -> Tensor:
    """With a random gain, some mixing of the bands, blur and noise, drawn for each image."""

    def uniform(*shape: int) -> Tensor:
        return torch.rand(len(contrast), *shape, device=contrast.device)

    bands = contrast.shape[1]
    mixing = torch.eye(bands, device=contrast.device) + uniform(1, 1) * uniform(bands, bands)
    mixing = mixing / mixing.sum(2, keepdim=True) * 2 ** (1.7 * uniform(1, 1) - 1)
    mixed = (mixing @ contrast.flatten(2)).view_as(contrast)
    blurred = _like(F.avg_pool2d(mixed, 2), mixed)
    mixed = mixed + (blurred - mixed) * (uniform(1, 1, 1) < 0.4)
    return mixed + torch.randn_like(mixed[:, :1]) * (1.2 * uniform(1, 1, 1) - 0.6).relu()

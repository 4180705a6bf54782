"""From a transformer's patch features to a map fine enough for thin objects."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmuda.registry import MODELS

_STRIDE = 4  # of the image's own branch


@MODELS.register_module()
class DetailNeck(nn.Module):
    """Each patch predicts `scale` × `scale` cells of its own, and the image adds the edges.

    It takes what `DINOv2` gives. `in_channels` is the sum over its maps.
    """

    def __init__(
        self,
        in_channels: int,
        hidden: int = 128,
        out_channels: int = 24,
        scale: int = 4,
        dropout: float = 0.1,
        bands: int = 3,
    ) -> None:
        super().__init__()
        self.project = nn.Sequential(
            nn.Dropout2d(dropout), nn.Conv2d(in_channels, hidden, 1), nn.GELU()
        )
        self.context = nn.Sequential(nn.Conv2d(hidden, hidden, 3, padding=1), nn.GELU())
        self.cells = nn.Sequential(
            nn.Conv2d(hidden, out_channels * scale**2, 1), nn.PixelShuffle(scale)
        )
        self.smooth = nn.Conv2d(hidden, out_channels, 1)
        self.edges = nn.Sequential(
            nn.Conv2d(bands, 16, 4, 2, 1), nn.GELU(), nn.Conv2d(16, out_channels, 4, 2, 1)
        )
        self.refine = nn.Sequential(nn.Conv2d(out_channels, out_channels, 3, padding=1), nn.GELU())

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor]:
        images, *maps = inputs
        patches = self.project(torch.cat(maps, 1))
        patches = patches + self.context(patches)
        cells = self.cells(patches)
        size = cells.shape[2:]
        smooth = F.interpolate(self.smooth(patches), size, mode="bilinear")
        images = F.interpolate(images, [_STRIDE * side for side in size], mode="bilinear")
        # Brightness and contrast are what domains differ in most, so the branch sees neither.
        images = images - images.mean((2, 3), keepdim=True)
        images = images / (images.std((1, 2, 3), keepdim=True) + 1e-3)
        cells = F.gelu(cells + smooth + self.edges(images))
        return (cells + self.refine(cells),)

"""Discriminators of feature vectors, and of a segmentor's predictions."""

from itertools import pairwise

from torch import Tensor, nn
from torch.func import functional_call

from mmuda.utils.errors import UserError


class Discriminator(nn.Sequential):
    """Three linear layers. On a feature map they act on each cell, as 1×1 convolutions do.

    With `batch_norm`, BN before each ReLU takes the place of the dropout after it.
    """

    def __init__(
        self,
        in_channels: int,
        hidden: int,
        out_channels: int,
        dropout: float = 0.5,
        batch_norm: bool = False,
    ) -> None:
        def block(inputs: int) -> list[nn.Module]:
            if batch_norm:
                return [nn.Linear(inputs, hidden), nn.BatchNorm1d(hidden), nn.ReLU()]
            return [nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout)]

        super().__init__(*block(in_channels), *block(hidden), nn.Linear(hidden, out_channels))
        for layer in self:
            if isinstance(layer, nn.Linear):
                nn.init.xavier_normal_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, features: Tensor) -> Tensor:
        if features.ndim == 2:
            return super().forward(features)
        cells = features.movedim(1, -1)
        return super().forward(cells.flatten(0, -2)).unflatten(0, cells.shape[:-1]).movedim(-1, 1)


class MapDiscriminator(nn.Sequential):
    """AdaptSegNet's: five 4×4 convolutions, with a verdict for every 32 × 32 pixels."""

    def __init__(self, in_channels: int, width: int = 64) -> None:
        sizes = pairwise([in_channels, width, 2 * width, 4 * width, 8 * width, 1])
        layers = [
            layer
            for ins, outs in sizes
            for layer in (nn.Conv2d(ins, outs, 4, 2, 1), nn.LeakyReLU(0.2))
        ]
        super().__init__(*layers[:-1])

    def forward(self, maps: Tensor) -> Tensor:
        if min(maps.shape[2:]) < 32:
            raise UserError("The discriminator needs images or crops of 32 pixels a side or more.")
        return super().forward(maps)

    def fixed(self, maps: Tensor) -> Tensor:
        """The same verdicts, with a gradient for `maps` alone."""
        weights = {name: weight.detach() for name, weight in self.named_parameters()}
        return functional_call(self, weights, maps)

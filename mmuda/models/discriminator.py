"""A discriminator of feature vectors."""

from torch import Tensor, nn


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

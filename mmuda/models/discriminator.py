"""A discriminator of feature vectors."""

from torch import Tensor, nn


class Discriminator(nn.Sequential):
    """Three linear layers. On a feature map they act on each cell, as 1×1 convolutions do."""

    def __init__(
        self, in_channels: int, hidden: int, out_channels: int, dropout: float = 0.5
    ) -> None:
        super().__init__(
            nn.Linear(in_channels, hidden),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(hidden, out_channels),
        )
        for layer in self:
            if isinstance(layer, nn.Linear):
                nn.init.xavier_normal_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.movedim(1, -1)).movedim(-1, 1)

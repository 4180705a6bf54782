"""Bottlenecks and heads of a classifier."""

from collections.abc import Sequence
from itertools import pairwise

from mmengine.model import Sequential
from torch import Tensor, nn

from mmuda.registry import MODELS
from mmuda.utils.errors import UserError


@MODELS.register_module()
class MLP(Sequential):
    """Linear layers with ReLU between them; with no `hidden`, a single one."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden: Sequence[int] = (),
        trainable: bool = True,
        init_cfg: dict | None = None,
    ) -> None:
        sizes = pairwise([in_channels, *hidden, out_channels])
        layers = [layer for size in sizes for layer in (nn.Linear(*size), nn.ReLU())]
        super().__init__(*layers[:-1], init_cfg=init_cfg)
        self.out_channels = out_channels
        self.requires_grad_(trainable)


@MODELS.register_module()
class AFNBottleneck(Sequential):
    """Its BN keeps the layers before it from lengthening the features."""

    def __init__(self, in_channels: int, out_channels: int, init_cfg: dict | None = None) -> None:
        layers = [nn.Linear(in_channels, out_channels), nn.BatchNorm1d(out_channels), nn.ReLU()]
        super().__init__(*layers, nn.Dropout(0.5), init_cfg=init_cfg)

    def forward(self, features: Tensor) -> Tensor:
        _require_two_rows(self, features)
        # Dropout keeps the features' sum; with this factor it keeps their length.
        return super().forward(features) * (0.5**0.5 if self.training else 1)


@MODELS.register_module()
class BCDMHead(nn.Sequential):
    """The three-layer head of BCDM's released code."""

    def __init__(self, in_channels: int, out_channels: int, hidden: int = 1000) -> None:
        def block(inputs: int) -> list[nn.Module]:
            return [nn.Dropout(0.5), nn.Linear(inputs, hidden), nn.BatchNorm1d(hidden), nn.ReLU()]

        super().__init__(*block(in_channels), *block(hidden), nn.Linear(hidden, out_channels))
        for layer in self:
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.01)
                nn.init.normal_(layer.bias, std=0.01)
            elif isinstance(layer, nn.BatchNorm1d):
                nn.init.normal_(layer.weight, mean=1, std=0.01)

    def forward(self, features: Tensor) -> Tensor:
        _require_two_rows(self, features)
        return super().forward(features)


def _require_two_rows(module: nn.Module, features: Tensor) -> None:
    if module.training and len(features) == 1:
        name = type(module).__name__
        raise UserError(f"{name} has BN: --batch-size and every micro-batch need 2 or more.")

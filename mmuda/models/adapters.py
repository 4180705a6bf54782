"""Low-rank adapters (Hu et al. 2022, https://arxiv.org/abs/2106.09685)."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize


class _LowRankChange(nn.Module):
    def __init__(self, outputs: int, inputs: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.empty(rank, inputs).uniform_(-1, 1) / inputs**0.5)
        self.up = nn.Parameter(torch.zeros(outputs, rank))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.up @ self.down


def add_adapters(module: nn.Module, rank: int) -> None:
    """Every linear layer's weight W becomes W + up · down, which starts as W."""
    for layer in [layer for layer in module.modules() if isinstance(layer, nn.Linear)]:
        change = _LowRankChange(layer.out_features, layer.in_features, rank)
        parametrize.register_parametrization(layer, "weight", change)


def merge_adapters(module: nn.Module) -> None:
    """Leaves plain layers that compute the same."""
    for layer in [layer for layer in module.modules() if parametrize.is_parametrized(layer)]:
        parametrize.remove_parametrizations(layer, "weight")


def with_adapter_keys(module: nn.Module, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The plain module's `weights` under the keys of `module`, beside its adapters as they are."""
    weights = weights.copy()
    for key, value in module.state_dict().items():
        layer, adapted, tensor = key.partition(".parametrizations.weight.")
        if adapted and tensor != "original":
            weights[key] = value
        elif adapted and f"{layer}.weight" in weights:
            weights[key] = weights.pop(f"{layer}.weight")
    return weights

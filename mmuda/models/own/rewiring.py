"""Changes of a trained network's weights that need no gradient and no label."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmuda.models.inference import joint_logits


def norms_of(model: nn.Module) -> list[Any]:
    """The BatchNorm layers that have stored statistics."""
    return [m for m in model.modules() if isinstance(m, _BatchNorm) and m.track_running_stats]


@torch.no_grad()
def reestimate_norms(model: Any, images: Tensor) -> dict[Any, float]:
    """Give each BatchNorm layer the statistics of `images` (AdaBN; Li et al. 2016).

    Returns:
        For each layer, in the order in which they run: the squared distance of its new means and
        deviations from the old ones, over its old variance.
    """
    distances: dict[Any, float] = {}

    def take_statistics(norm: Any, inputs: tuple[Tensor, ...]) -> None:
        variance, mean = torch.var_mean(inputs[0].float(), [0, *range(2, inputs[0].ndim)])
        apart = (mean - norm.running_mean) ** 2 + (variance.sqrt() - norm.running_var.sqrt()) ** 2
        distances.setdefault(norm, float(apart.sum() / norm.running_var.sum().clamp(min=1e-12)))
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance)

    with ExitStack() as hooks:
        for norm in norms_of(model):
            hooks.enter_context(norm.register_forward_pre_hook(take_statistics))
            hooks.callback(norm.train, norm.training)
            norm.train()  # Our ResNet does not call BatchNorm that is in evaluation mode.
        joint_logits(model, images)
    return distances


@torch.no_grad()
def fold_inversion(model: Any, images: Tensor) -> bool:
    """Make the network see every image in inverted grey, by changing its first convolutions.

    Returns False, and changes nothing, if the network does not begin with a convolution.
    """
    calls: list[tuple[Any, Tensor, Tensor]] = []
    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d | _BatchNorm):
                hook = layer.register_forward_hook(lambda m, x, y: calls.append((m, x[0], y)))
                hooks.enter_context(hook)
        joint_logits(model, images[:2])
    first = [(layer, output) for layer, given, output in calls if given is calls[0][1]]
    mean, std = (getattr(model.data_preprocessor, name).flatten() / 255 for name in ("mean", "std"))
    if not first or not all(_reads_bands(layer, len(mean)) for layer, _ in first):
        return False
    for layer, output in first:
        bands = layer.in_channels
        offset = _invert(layer, mean[:bands], std[:bands])
        norms = [m for m, given, _ in calls if given is output and isinstance(m, _BatchNorm)]
        if layer.bias is not None:
            layer.bias += offset
        for norm in norms if layer.bias is None else ():
            if norm.running_mean is not None:
                norm.running_mean -= offset
    return True


def _reads_bands(layer: nn.Module, channels: int) -> bool:
    return isinstance(layer, nn.Conv2d) and layer.groups == 1 and layer.in_channels in (1, channels)


def _invert(layer: nn.Conv2d, mean: Tensor, std: Tensor) -> Tensor:
    """In normalised values, inverting is affine. Returns what it adds to each output channel."""
    mixing = -std[None] / (len(std) * std[:, None])
    offset = layer.weight.sum((2, 3)) @ ((1 - mean.mean() - mean) / std)
    layer.weight.copy_(torch.einsum("ochw,cj->ojhw", layer.weight, mixing))
    return offset

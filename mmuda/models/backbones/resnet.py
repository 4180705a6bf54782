"""mmseg's ResNets with faster residual blocks. The weights and the results are the same."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from mmseg.models.backbones import resnet as stock
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from mmuda.models.kernels import pointwise, winograd
from mmuda.models.pretrained import CLASSIFIER_PREFIXES
from mmuda.registry import MODELS


def normed_conv(conv: nn.Module, norm: Any, inputs: Tensor) -> Tensor:
    """`norm(conv(inputs))`. Frozen BN scales the weights instead, if they are the smaller."""
    if type(conv) is not nn.Conv2d or conv.bias is not None:
        return norm(conv(inputs))
    frozen = isinstance(norm, _BatchNorm) and not norm.training and norm.track_running_stats
    cells = inputs.numel() // conv.in_channels // (conv.stride[0] * conv.stride[1])
    # An exporter merges BN by itself, and `--int8` needs the weights to be constants.
    if not frozen or torch.onnx.is_in_onnx_export() or cells < conv.weight[0].numel():
        return norm(_convolve(conv, inputs, conv.weight, None))
    scale = torch.rsqrt(norm.running_var + norm.eps)
    scale = scale * norm.weight if norm.affine else scale
    shift = -norm.running_mean * scale
    shift = shift + norm.bias if norm.affine else shift
    return _convolve(conv, inputs, conv.weight * scale.view(-1, 1, 1, 1), shift)


def _convolve(conv: nn.Conv2d, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if pointwise.pays_off(conv, inputs):
        return pointwise.pointwise_conv(inputs, weight, bias)
    if winograd.pays_off(conv, inputs):
        return winograd.winograd_conv(inputs, weight, bias, conv.dilation[0])
    return F.conv2d(inputs, weight, bias, conv.stride, conv.padding, conv.dilation, conv.groups)


def _residual(block: Any, branch: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    def summed(inputs: Tensor) -> Tensor:
        if block.downsample is None:
            return branch(inputs).add_(inputs)
        *pool, conv, norm = block.downsample
        return branch(inputs).add_(normed_conv(conv, norm, pool[0](inputs) if pool else inputs))

    if block.with_cp and inputs.requires_grad:
        return checkpoint(summed, inputs, use_reentrant=False).relu_()
    return summed(inputs).relu_()


class BasicBlock(stock.BasicBlock):
    def forward(self, x: Tensor) -> Tensor:
        return _residual(self, self._branch, x)

    def _branch(self, x: Tensor) -> Tensor:
        return normed_conv(self.conv2, self.norm2, normed_conv(self.conv1, self.norm1, x).relu_())


class Bottleneck(stock.Bottleneck):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) if self.with_plugins else _residual(self, self._branch, x)

    def _branch(self, x: Tensor) -> Tensor:
        x = normed_conv(self.conv1, self.norm1, x).relu_()
        x = normed_conv(self.conv2, self.norm2, x).relu_()
        return normed_conv(self.conv3, self.norm3, x)


@MODELS.register_module()
class ResNet(stock.ResNet):
    """`mmseg.ResNet` names the stock one.

    Args:
        with_image: give the image itself before the feature maps, as `UNetNeck` needs.
    """

    least_side = 4  # of an image, with any of our necks
    _memo: dict[Tensor, list[Tensor]] | None = None

    def __init__(self, *args: Any, with_image: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.with_image = with_image

    def select_weights(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """A whole ResNet's, without its classifier and the stages that this one leaves out."""
        unused = [f"layer{number}." for number in range(len(self.res_layers) + 1, 5)]
        prefixes = (*unused, *CLASSIFIER_PREFIXES)
        return {key: value for key, value in weights.items() if not key.startswith(prefixes)}

    @contextmanager
    def remembering(self, memo: dict[Tensor, list[Tensor]]) -> Iterator[None]:
        """Frozen stages run once for each input tensor, however many passes are given `memo`."""
        self._memo = memo
        try:
            yield
        finally:
            self._memo = None

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return (x, *self._maps(x)) if self.with_image else self._maps(x)

    def _maps(self, x: Tensor) -> tuple[Tensor, ...]:
        if self._memo is None or self.frozen_stages < 1 or x.requires_grad:
            return super().forward(x)
        if x not in self._memo:
            stem = self.stem(x) if self.deep_stem else self.relu(self.norm1(self.conv1(x)))
            self._memo[x] = self._stages([self.maxpool(stem)], self.frozen_stages)
        _, *maps = self._stages(self._memo[x], len(self.res_layers))
        return tuple(features for i, features in enumerate(maps) if i in self.out_indices)

    def _stages(self, maps: list[Tensor], last: int) -> list[Tensor]:
        """The stem's and earlier stages' maps, followed by those up to stage `last`."""
        maps = maps.copy()
        for name in self.res_layers[len(maps) - 1 : last]:
            maps.append(getattr(self, name)(maps[-1]))
        return maps

    def make_res_layer(self, block: type, **kwargs: Any) -> nn.Module:
        ours = {stock.BasicBlock: BasicBlock, stock.Bottleneck: Bottleneck}
        return super().make_res_layer(block=ours.get(block, block), **kwargs)


@MODELS.register_module()
class ResNetV1c(ResNet, stock.ResNetV1c):
    pass


@MODELS.register_module()
class ResNetV1d(ResNet, stock.ResNetV1d):
    pass

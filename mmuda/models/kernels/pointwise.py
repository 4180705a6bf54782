"""1×1 convolutions as matrix products, which MKL does faster on Intel than oneDNN convolves."""

from typing import Any

import torch
from torch import Tensor, nn

from mmuda.models.kernels import is_plain_cpu_pass, products


def pays_off(conv: nn.Conv2d, inputs: Tensor) -> bool:
    """Whether `pointwise_conv` can stand in for `conv`, and is faster."""
    return (
        products.FASTER_LIBRARY == "MKL"
        and conv.kernel_size == conv.stride == (1, 1)
        and (conv.padding, conv.groups) == ((0, 0), 1)
        and is_plain_cpu_pass(inputs)
        and inputs.dtype in (torch.float32, torch.float64)
        and inputs.is_contiguous(memory_format=torch.channels_last)
    )


def pointwise_conv(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.conv2d` with a 1×1 kernel. The result is channels-last."""
    return _Convolution.apply(inputs, weight.flatten(1), bias)


def _rows(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(0, 2)


def _mixed(maps: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    shape = (len(maps), matrix.shape[1], *maps.shape[2:])
    result = torch.empty(shape, dtype=maps.dtype, memory_format=torch.channels_last)
    if bias is None:
        torch.mm(_rows(maps), matrix, out=_rows(result))
    else:
        torch.addmm(bias, _rows(maps), matrix, out=_rows(result))
    return result


class _Convolution(torch.autograd.Function):
    """`F.linear` would give a view, and changing that in place costs more than is saved."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _mixed(inputs, weight.T, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        return (
            _Convolution.apply(gradient, weight.T, None) if ctx.needs_input_grad[0] else None,
            _rows(gradient).T @ _rows(inputs) if ctx.needs_input_grad[1] else None,
            gradient.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None,
        )

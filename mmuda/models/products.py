"""Matrix products through oneDNN. torch gives them to MKL, which leaves AVX-512 unused on AMD."""

from typing import Any

import torch
from torch import Tensor

_HAS_WIDE_KERNELS = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def is_plain_cpu_pass(inputs: Tensor) -> bool:
    """Autocast, the compiler and exporters need to see torch's own operators."""
    rewritten = torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling()
    return inputs.is_cpu and not (rewritten or torch.jit.is_tracing())


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, for two matrices or two equally long stacks of them."""
    if _HAS_WIDE_KERNELS and left.dtype is torch.float32 and is_plain_cpu_pass(left):
        return _Product.apply(left, right)
    return left @ right


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        if left.ndim == 2:
            return _by_onednn(left, right)
        return torch.stack([_by_onednn(*pair) for pair in zip(left, right, strict=True)])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        left, right = ctx.saved_tensors
        return (
            product(gradient, right.mT) if ctx.needs_input_grad[0] else None,
            product(left.mT, gradient) if ctx.needs_input_grad[1] else None,
        )


def _by_onednn(left: Tensor, right: Tensor) -> Tensor:
    if not right.mT.is_contiguous():
        right = right.contiguous()  # any other layout falls back to a reference kernel
    return torch.ops.mkldnn._linear_pointwise(left, right.mT, None, "none", [], "")

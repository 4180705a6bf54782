"""Matrix products by the faster library: torch's choice, MKL, leaves AVX-512 unused on AMD."""

from typing import Any

import torch
from torch import Tensor

from mmuda.models.kernels import is_plain_cpu_pass


def faster_library(cpu_name: str, capability: str) -> str | None:
    """None where neither is known to be ahead."""
    if cpu_name.startswith("Intel") and torch.backends.mkl.is_available():
        return "MKL"
    if (
        cpu_name.startswith("AMD")
        and capability == "AVX512"
        and torch.backends.mkldnn.is_available()
    ):
        return "oneDNN"
    return None


FASTER_LIBRARY = faster_library(  # older torch has no `get_capabilities`
    getattr(torch.cpu, "get_capabilities", dict[str, str])().get("cpu_name", ""),
    torch.backends.cpu.get_cpu_capability(),
)


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, for two matrices or two equally long stacks of them."""
    if FASTER_LIBRARY == "oneDNN" and left.dtype is torch.float32 and is_plain_cpu_pass(left):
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

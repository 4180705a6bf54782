"""Faster CPU forms of convolutions and matrix products. `MMUDA_CPU_KERNELS=0` turns all off."""

import os

import torch
from torch import Tensor

ENABLED = os.environ.get("MMUDA_CPU_KERNELS") != "0"


def is_plain_cpu_pass(inputs: Tensor) -> bool:
    """Whether a kernel may run. Autocast, the compiler and exporters need torch's own operators."""
    rewritten = torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling()
    return ENABLED and inputs.is_cpu and not (rewritten or torch.jit.is_tracing())

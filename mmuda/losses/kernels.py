"""Maximum mean discrepancy between two equally large sets of vectors."""

import torch
from torch import Tensor

_WIDTHS = (0.125, 0.25, 0.5, 1, 2)


def squared_distances(first: Tensor, second: Tensor) -> Tensor:
    lengths = first.square().sum(1, keepdim=True) + second.square().sum(1)
    return (lengths - 2 * first @ second.T).clamp(min=0)


def gaussian_kernels(vectors: Tensor) -> Tensor:
    """N×N: the sum of five Gaussians, whose widths follow the mean squared distance."""
    distances = squared_distances(vectors, vectors)
    scaled = distances / (2 * distances.detach().mean()).clamp(min=1e-12)
    return torch.stack([(-scaled / width).exp() for width in _WIDTHS]).sum(0)


def mmd(kernel: Tensor, linear: bool = False) -> Tensor:
    """MMD², from the kernel of the source's rows and then the target's. It may be negative."""
    size = len(kernel) // 2
    within, across = kernel[:size, :size] + kernel[size:, size:], kernel[:size, size:]
    if linear:
        return (within - across - across.T).roll(-1, 1).diagonal().mean()
    return (within.sum() - within.diagonal().sum()) / max(size * (size - 1), 1) - 2 * across.mean()

"""Augmentation of a whole batch on its device, which spans the differences between instruments."""

import torch
import torch.nn.functional as F
from torch import Tensor


def pixel_bounds(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """0 and 1, or wider whole numbers: scaled values may lie beyond their domain's limits."""
    slack = 1e-3  # for the rounding in normalising and back
    return (pixels.min() + slack).floor().clamp(max=0), (pixels.max() - slack).ceil().clamp(min=1)


def vary_looks(pixels: Tensor) -> Tensor:
    """N×C×H×W images of about 0 to 1, each with its own colours, contrast, blur and noise.

    Some get their bands mixed, as a change of stain does. Most keep their hues, so a class that is
    defined by its colour can still be learnt.
    """
    count, bands = pixels.shape[:2]

    def uniform(channels: int = 1) -> Tensor:
        return torch.rand(count, channels, 1, 1, device=pixels.device, dtype=pixels.dtype)

    def signed(channels: int = 1) -> Tensor:
        return 2 * uniform(channels) - 1

    low, high = pixel_bounds(pixels)
    mixing = uniform(bands * bands).view(count, bands, bands) ** 3 + 1e-3
    mixed = (mixing / mixing.sum(2, keepdim=True)) @ pixels.flatten(2)
    pixels = torch.where(uniform() < 0.3, mixed.view_as(pixels), pixels)

    saturated = pixels.mean(1, keepdim=True).lerp(pixels, 1 + 0.5 * signed())
    pixels = saturated * (1 + 0.1 * signed(bands))
    pixels = pixels.mean((1, 2, 3), keepdim=True).lerp(pixels, 1.6 ** signed()) * 1.35 ** signed()
    pixels = pixels.clamp(low, high)
    pixels = pixels.sign() * pixels.abs() ** (1.5 ** signed())

    # Stronger blur or noise would keep thin objects from being learnt in a short run.
    pixels = pixels.lerp(_smoothed(_smoothed(pixels)), uniform() * (uniform() < 0.3))
    return pixels + torch.randn_like(pixels[:, :1]) * 0.03 * uniform() * (uniform() < 0.5)


def _smoothed(pixels: Tensor) -> Tensor:
    return F.avg_pool2d(pixels, 3, 1, 1, count_include_pad=False)

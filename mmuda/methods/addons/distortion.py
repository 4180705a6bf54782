"""The student's harder view of a batch: colour jitter, then blur."""

import math
import random
from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.transforms import v2

from mmuda.methods.network import Network

_WIDEST_BLUR = 13  # further out, the widest Gaussian is below 1e-8 of its peak


@dataclass(frozen=True)
class Distortion:
    """Each coin is tossed once per batch, and each strength drawn once per image."""

    jitter: float = 0.2
    jitter_chance: float = 0.8
    blur_chance: float = 0.5

    def __call__(self, net: Network, images: Tensor) -> Tensor:
        jitters, blurs = random.random() < self.jitter_chance, random.random() < self.blur_chance
        if jitters:
            jitter = v2.ColorJitter(*[self.jitter] * 3, min(self.jitter, 0.5))
            pixels = net.to_pixels(images).clamp(0, 1)
            images = net.from_pixels(torch.stack([jitter(image) for image in pixels]))
        if blurs:
            tenths = (math.ceil(side / 10) for side in reversed(images.shape[2:]))
            kernel = [min(tenth - 1 + tenth % 2, _WIDEST_BLUR) for tenth in tenths]
            sigmas = [random.uniform(0.15, 1.15) for _ in images]
            blurred = map(v2.functional.gaussian_blur, images, [kernel] * len(images), sigmas)
            images = torch.stack(list(blurred))
        return images

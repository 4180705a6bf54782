"""The student's harder view of a batch: colour jitter, then blur."""

import math
import random
from dataclasses import astuple, dataclass

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as TF

from mmuda.methods.interface.looks import pixel_bounds
from mmuda.methods.interface.network import Network

_WIDEST_BLUR = 13  # further out, the widest Gaussian is below 1e-8 of its peak


@dataclass(frozen=True)
class Distortion:
    """Each coin is tossed once per batch, and each strength drawn once per image."""

    jitter: float = 0.2
    jitter_chance: float = 0.8
    blur_chance: float = 0.5

    def __post_init__(self) -> None:
        if not all(0 <= share <= 1 for share in astuple(self)):
            raise ValueError("jitter, jitter_chance and blur_chance are from 0 to 1")

    def __call__(self, net: Network, images: Tensor) -> Tensor:
        jitters, blurs = random.random() < self.jitter_chance, random.random() < self.blur_chance
        if jitters:
            pixels = net.to_pixels(images)
            low, high = pixel_bounds(pixels)
            pixels = ((pixels - low) / (high - low)).clamp(0, 1)
            # torchvision knows only grey and RGB, so it gets further bands as grey images.
            pictures = pixels[:, :, None] if pixels.shape[1] > 3 else pixels
            jittered = torch.stack([self._jittered(image) for image in pictures])
            images = net.from_pixels(low + (high - low) * jittered.view_as(pixels))
        if blurs:
            tenths = (math.ceil(side / 10) for side in reversed(images.shape[2:]))
            kernel = [min(tenth - 1 + tenth % 2, _WIDEST_BLUR) for tenth in tenths]
            sigmas = [random.uniform(0.15, 1.15) for _ in images]
            blurred = map(TF.gaussian_blur, images, [kernel] * len(images), sigmas)
            images = torch.stack(list(blurred))
        return images

    def _jittered(self, pixels: Tensor) -> Tensor:
        """As torchvision's `ColorJitter`, which reads its draws back from tensors."""
        hue = min(self.jitter, 0.5)
        steps = [(TF.adjust_hue, random.uniform(-hue, hue))]
        for adjust in (TF.adjust_brightness, TF.adjust_contrast, TF.adjust_saturation):
            steps.append((adjust, random.uniform(1 - self.jitter, 1 + self.jitter)))
        for adjust, amount in random.sample(steps, len(steps)):
            pixels = adjust(pixels, amount)
        return pixels

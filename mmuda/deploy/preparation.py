"""From scaled pixels to the network's input, as an `InputSpec` says."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmuda.datasets.geometry import resized_like_pillow
from mmuda.runs.input_spec import InputSpec

_LUMA = (0.299, 0.587, 0.114)


class Preparation(nn.Module):
    """N×H×W×C values from 0 to 255 in, normalised N×C×h×w out. It can be exported."""

    def __init__(self, spec: InputSpec) -> None:
        super().__init__()
        self.spec = spec
        self.mean = nn.Buffer(torch.tensor(spec.mean).view(-1, 1, 1))
        self.std = nn.Buffer(torch.tensor(spec.std).view(-1, 1, 1))

    def of_image(self, pixels: np.ndarray) -> Tensor:
        """One H×W×C image as a batch, resized by the function that resized it in training."""
        spec, device = self.spec, self.mean.device
        if spec.scaling and spec.frame and (size := spec.size_for(*spec.frame)):
            size = spec.scaling.in_proportion(pixels.shape[:2], size)
            spec = replace(spec, size=size, limits=None, scaling=None)
            return Preparation(spec).to(device).of_image(pixels)
        if not (spec.antialias and (size := spec.size_for(*pixels.shape[:2]))):
            return self(torch.from_numpy(pixels)[None].to(device))
        resized = torch.from_numpy(resized_like_pillow(pixels, size[::-1], spec.mode)).to(device)
        return self.normalised(self.cropped(resized[None].float().permute(0, 3, 1, 2)))

    def forward(self, images: Tensor, were_bytes: bool = False) -> Tensor:
        is_bytes = (were_bytes or images.dtype == torch.uint8) and len(self.mean) <= 3
        pixels = self.resized(images.float().permute(0, 3, 1, 2), is_bytes)
        return self.normalised(self.cropped(pixels))

    def resized(self, pixels: Tensor, is_bytes: bool) -> Tensor:
        """In torch, for an exported graph and for configs that do not antialias."""
        spec = self.spec
        if size := spec.size_for(*(spec.frame or pixels.shape[2:])):
            if spec.frame:
                size = tuple(map(_in_proportion, pixels.shape[2:], size, spec.frame))
            # Pillow rounds to bytes after each axis.
            for step in [(pixels.shape[2], size[1]), size] if spec.antialias else [size]:
                pixels = F.interpolate(pixels, step, mode=spec.mode, antialias=spec.antialias)
                pixels = (pixels + 0.5).floor().clamp(0, 255) if is_bytes else pixels
        return pixels

    def cropped(self, pixels: Tensor) -> Tensor:
        if crop := self.spec.crop:
            top, left = ((side - crop) // 2 for side in pixels.shape[2:])
            pixels = pixels[..., top : top + crop, left : left + crop]
        return pixels

    def normalised(self, pixels: Tensor) -> Tensor:
        if len(self.mean) == 1:
            pixels = (pixels * pixels.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True).round()
        return ((pixels.flip(1) if self.spec.is_bgr else pixels) - self.mean) / self.std


def _in_proportion(side: Any, planned: int, frame: int) -> Any:
    """`Scaling.in_proportion` in whole numbers, which a graph can follow. Halves round to even."""
    is_odd = side * planned // frame % 2
    return torch.sym_max((2 * side * planned + frame - 1 + is_odd) // (2 * frame), 1)

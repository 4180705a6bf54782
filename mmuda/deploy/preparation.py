"""From scaled pixels to the network's input, as an `InputSpec` says."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmuda.runs.input_spec import InputSpec

_LUMA = (0.299, 0.587, 0.114)


class Preparation(nn.Module):
    """N×H×W×C values from 0 to 255 in, normalised N×C×h×w out. It can be exported."""

    def __init__(self, spec: InputSpec) -> None:
        super().__init__()
        self.spec = spec
        self.mean = nn.Buffer(torch.tensor(spec.mean).view(-1, 1, 1))
        self.std = nn.Buffer(torch.tensor(spec.std).view(-1, 1, 1))

    def forward(self, images: Tensor, were_bytes: bool = False) -> Tensor:
        is_bytes = (were_bytes or images.dtype == torch.uint8) and len(self.mean) <= 3
        return self.normalised(self.resized(images.float().permute(0, 3, 1, 2), is_bytes))

    def resized(self, pixels: Tensor, is_bytes: bool) -> Tensor:
        spec = self.spec
        if size := spec.size_for(*pixels.shape[2:]):
            # Pillow rounds to bytes after each axis.
            for step in [(pixels.shape[2], size[1]), size] if spec.antialias else [size]:
                pixels = F.interpolate(pixels, step, mode=spec.mode, antialias=spec.antialias)
                pixels = (pixels + 0.5).floor().clamp(0, 255) if is_bytes else pixels
        if spec.crop:
            top, left = ((side - spec.crop) // 2 for side in pixels.shape[2:])
            pixels = pixels[..., top : top + spec.crop, left : left + spec.crop]
        return pixels

    def normalised(self, pixels: Tensor) -> Tensor:
        if len(self.mean) == 1:
            pixels = (pixels * pixels.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True).round()
        return ((pixels.flip(1) if self.spec.is_bgr else pixels) - self.mean) / self.std

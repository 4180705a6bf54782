"""Giving the source the target's brightness, contrast and sharpness. Not from a paper."""

import random
from contextlib import nullcontext
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.methods.addons.base import AddOn, alike_for
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.looks import pixel_bounds
from mmuda.methods.interface.network import Network
from mmuda.registry import ADDONS


@ADDONS.register_module()
class SpectrumStyle(AddOn):
    """With probability `chance`, a source image takes a target image's power in each half-octave.

    One gain serves a whole band, so the image keeps its content where swapping amplitudes rings.

    Args:
        repeatable: an image that comes again has the same luck, as a stream with `views` needs.
    """

    cost = 0

    def __init__(self, chance: float = 0.5, repeatable: bool = False) -> None:
        super().__init__()
        if not 0 <= chance <= 1:
            raise ValueError(f"chance is a probability from 0 to 1, not {chance}")
        self.repeatable = repeatable
        self.chance = self.new_images = chance

    def restyle(self, net: Network, source: LabelledBatch, target: Batch) -> LabelledBatch:
        styles = F.interpolate(target.images, source.images.shape[2:], mode="bilinear")
        images = [
            net.from_pixels(_matched(net.to_pixels(image), net.to_pixels(style)))
            if self._is_chosen(image)
            else image
            for image, style in zip(source.images, styles, strict=True)
        ]
        return replace(source, images=torch.stack(images))

    def _is_chosen(self, image: Tensor) -> bool:
        with alike_for(image) if self.repeatable else nullcontext():
            return random.random() < self.chance


def _matched(image: Tensor, style: Tensor) -> Tensor:
    size = image.shape[1:]
    rows = torch.fft.fftfreq(size[0], device=image.device)
    cycles = rows[:, None].hypot(torch.fft.rfftfreq(size[1], device=image.device)) * max(size)
    bands = (2 * cycles.log2() + 1.5).clamp(min=0).long().flatten()

    def power(spectrum: Tensor) -> Tensor:
        totals = image.new_zeros(len(spectrum), 2 * max(size).bit_length() + 2)
        return totals.index_add_(1, bands, spectrum.abs().square().flatten(1)) + 1e-6

    own, theirs = (torch.fft.rfft2(_opponent(x - x.mean((1, 2), True))) for x in (image, style))
    gains = (power(theirs) / power(own)).sqrt()[:, bands].view_as(own)
    grey, colour = torch.fft.irfft2(own * gains, size).split([1, len(image)])
    return (grey + colour + style.mean((1, 2), True)).clamp(*pixel_bounds(image))


def _opponent(pixels: Tensor) -> Tensor:
    """Grey, then each channel's difference from it: colours fade apart from contrast."""
    grey = pixels.mean(0, keepdim=True)
    return torch.cat([grey, pixels - grey])

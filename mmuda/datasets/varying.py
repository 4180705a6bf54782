"""Augmentation that spans the differences between instruments: scale, direction and intensity."""

import random

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from torch import Tensor
from torchvision.transforms.v2.functional import gaussian_blur

from mmuda.datasets.geometry import Resize
from mmuda.registry import TRANSFORMS


def vary_intensity(pixels: Tensor) -> Tensor:
    """A C×H×W image of about 0 to 1, with random gamma, contrast, saturation, blur and noise.

    Hues and the order of intensities stay as they are, since either may be what defines a class.
    """
    if random.random() < 0.8:
        pixels = pixels.sign() * pixels.abs() ** (2 ** random.uniform(-0.8, 0.8))
        pixels = pixels.mean().lerp(pixels, random.uniform(0.5, 1.5))
        pixels = pixels.mean(0, keepdim=True).lerp(pixels, random.uniform(0.3, 1.5))
    if random.random() < 0.3:
        pixels = gaussian_blur(pixels, [7, 7], [random.uniform(0.5, 1.8)] * 2)
    if random.random() < 0.3:
        pixels = pixels + random.uniform(0, 0.05) * torch.randn_like(pixels[:1])
    return pixels


@TRANSFORMS.register_module()
class VaryIntensity(BaseTransform):
    """`vary_intensity` as a pipeline step. It gives floats."""

    def transform(self, results: dict) -> dict:
        pixels = torch.from_numpy(results["img"].astype(np.float32)).permute(2, 0, 1) / 255
        return results | {"img": (255 * vary_intensity(pixels)).permute(1, 2, 0).numpy()}


@TRANSFORMS.register_module()
class RandomZoom(BaseTransform):
    """Resize to `size` times a random factor, and turn half of the images by quarter turns.

    Args:
        size: a height and width.
        octaves: the factor's base-2 logarithm is uniform within this of 0.
        least: the shorter side gets at least so many pixels.
    """

    def __init__(self, size: tuple[int, int], octaves: float, least: int) -> None:
        self.size, self.octaves, self.least = size, octaves, least

    def transform(self, results: dict) -> dict:
        zoom = max(2 ** random.uniform(-self.octaves, self.octaves), self.least / min(self.size))
        scale = (round(zoom * self.size[1]), round(zoom * self.size[0]))
        results = Resize(scale, interpolation="bicubic", backend="pillow")(results)
        turns = random.choice([0, 0, 0, 1, 2, 3])
        for key in ("img", *results.get("seg_fields", ())):
            results[key] = np.ascontiguousarray(np.rot90(results[key], turns))
        return results | {"img_shape": results["img"].shape[:2]}

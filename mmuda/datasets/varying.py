"""Augmentation that spans the differences between instruments: scale, direction and intensity."""

import random

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from torch import Tensor
from torchvision.transforms.v2.functional import gaussian_blur

from mmuda.datasets.geometry import CropNearClass, Resize, frame_of
from mmuda.registry import TRANSFORMS

ZOOMS = ("RandomZoom", "ZoomedCrop")  # the steps that zoom around their `size`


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
class ZoomedCrop(BaseTransform):
    """A crop of the image as if it were resized to `size` times a random factor.

    Only the cropped part is resized. It is drawn as `CropNearClass` draws it, and its sides are
    stretched a little. Half of the crops that have a mask are also rotated by up to 15 degrees.

    Args:
        size, crop_size: a height and width.
        octaves: the factor's base-2 logarithm is uniform within this of 0.
    """

    def __init__(self, size: tuple[int, int], crop_size: tuple[int, int], octaves: float) -> None:
        self.size, self.crop_size, self.octaves = size, crop_size, octaves
        self._resize = Resize(crop_size[::-1], interpolation="bicubic", backend="pillow")

    def transform(self, results: dict) -> dict:
        zooms = 2 ** (random.uniform(-self.octaves, self.octaves) + np.random.uniform(-0.2, 0.2, 2))
        fractions = np.divide(self.crop_size, self.size) / zooms
        window = (frame_of(results) or results["img"].shape[:2]) * fractions / max(*fractions, 1)
        height, width = window.round().clip(1).astype(int)
        results = CropNearClass((height, width), chance=0.5)(results)
        results = self._resize(results | {"scaling": None})  # The crop has its scale already.
        if results.get("seg_fields") and random.random() < 0.5:
            _rotate(results, random.uniform(-15, 15))
        return results


def _rotate(results: dict, degrees: float) -> None:
    """The corners mirror the crop, since a fill would give them edges that no image has."""
    height, width = results["img"].shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)

    def rotated(plane: np.ndarray, mode: int) -> np.ndarray:
        return cv2.warpAffine(plane, matrix, (width, height), None, mode, cv2.BORDER_REFLECT)

    bands = np.moveaxis(results["img"], 2, 0)
    results["img"] = np.dstack([rotated(band, cv2.INTER_LINEAR) for band in bands])
    for key in results["seg_fields"]:
        results[key] = rotated(results[key], cv2.INTER_NEAREST)

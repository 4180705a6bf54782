"""Pipeline steps that resize and crop images of any type and number of bands."""

from collections.abc import Sequence
from typing import Any

import mmcv
import numpy as np
import torch
import torch.nn.functional as F
from mmcv.transforms import BaseTransform
from mmseg.datasets import transforms as stock
from PIL import Image

from mmuda.io.masks import IGNORE
from mmuda.io.raster import Raster
from mmuda.io.scaling import Scaling
from mmuda.registry import TRANSFORMS
from mmuda.utils.errors import UserError

_LEAST_SIDE = 16  # of a training crop. Blurring, masking and patches each need some pixels.


def resized_like_pillow(image: np.ndarray, size: tuple[int, int], mode: str) -> np.ndarray:
    """`size` is a width and height. Pillow takes only bytes, so torch does floats."""
    if _suits_pillow(image):
        for step in ((size[0], len(image)), size):  # The width first, as in an exported graph.
            image = mmcv.imresize(image, step, interpolation=mode, backend="pillow")
        return image
    bands = torch.from_numpy(image.astype(np.float32)).permute(2, 0, 1)[None]
    resized = F.interpolate(bands, size[::-1], mode=mode, antialias=True)
    return resized[0].permute(1, 2, 0).contiguous().numpy()


def at_one_scale(image: np.ndarray, scaling: Scaling, raster: Raster) -> np.ndarray:
    """Pixels of `raster`, resampled to the pixel size of `scaling`."""
    size = scaling.at_one_scale(raster, image.shape[:2])
    return image if size == image.shape[:2] else resized_like_pillow(image, size[::-1], "bicubic")


def frame_of(results: dict) -> Sequence[int]:
    """The size that a step's own sizes are for, if images keep one scale. Otherwise it is empty."""
    return results["scaling"].frame if results.get("scaling") else ()


def _fit_masks(results: dict) -> None:
    for key in results.get("seg_fields", ()) if frame_of(results) else ():
        size = results["img"].shape[1::-1]
        results[key] = np.array(
            Image.fromarray(results[key]).resize(size, Image.Resampling.NEAREST)
        )


def _suits_pillow(image: np.ndarray) -> bool:
    return image.dtype == np.uint8 and np.atleast_3d(image).shape[2] <= 3


@TRANSFORMS.register_module()
class Resize(stock.Resize):
    """mmseg's `Resize`, whose Pillow backend here also takes floats and many bands.

    Where images keep one scale, `scale` is for their scaling's frame, and each gets that factor.
    """

    def _resize_seg(self, results: dict) -> None:
        if frame_of(results):
            _fit_masks(results)
        else:
            super()._resize_seg(results)

    def _resize_img(self, results: dict) -> None:
        image = results.get("img")
        if image is not None and (frame := frame_of(results)):
            size = results["scale"]
            size = mmcv.image.rescale_size(frame[::-1], size) if self.keep_ratio else size
            results["scale"] = results["scaling"].in_proportion(image.shape[:2], size[::-1])[::-1]
        if image is not None and self.keep_ratio:
            _require_thick_enough(results)
        if image is None or self.backend != "pillow" or _suits_pillow(image):
            return super()._resize_img(results)
        size, old = results["scale"], image.shape[1::-1]
        size = mmcv.image.rescale_size(old, size) if self.keep_ratio else tuple(size)
        results.update(
            img=resized_like_pillow(image, size, self.interpolation),
            img_shape=size[::-1],
            scale_factor=(size[0] / old[0], size[1] / old[1]),
            keep_ratio=self.keep_ratio,
        )


def _require_thick_enough(results: dict) -> None:
    width, height = results["img"].shape[1::-1]
    if not all(mmcv.image.rescale_size((width, height), results["scale"])):
        raise UserError(
            f"{results.get('img_path', 'An image')} is {width}×{height}, so nothing is left of it "
            "when it is resized in proportion. Take it out, or cut it into shorter pieces."
        )


@TRANSFORMS.register_module()
class CropNearClass(BaseTransform):
    """A random crop that tends to hold a rare class. With no mask, it is a plain random crop.

    An image that is only a few pixels high or wide is continued by its mirror images. So is
    any that is smaller than the crop, where images keep one scale and so differ in size.

    Args:
        crop_size: height and width.
        chance: the probability that the crop must contain a pixel of one class. That class is drawn
            with odds of 1/√(its number of pixels).
    """

    def __init__(self, crop_size: tuple[int, int], chance: float = 0.6) -> None:
        self.crop_size, self.chance = np.array(crop_size), chance

    def transform(self, results: dict) -> dict:
        _fit_masks(results)
        least = self.crop_size if frame_of(results) else self.crop_size.clip(max=_LEAST_SIDE)
        latest = (results["img"].shape[:2] - self.crop_size).clip(0)
        corner: Any = np.random.randint(latest + 1)
        if "gt_seg_map" in results and np.random.random() < self.chance:
            mask = results["gt_seg_map"]
            counts = np.bincount(mask.ravel(), minlength=IGNORE)[:IGNORE]
            if (present := np.flatnonzero(counts)).size:
                odds = counts[present] ** -0.5
                pixels = np.argwhere(mask == np.random.choice(present, p=odds / odds.sum()))
                pixel = pixels[np.random.randint(len(pixels))]
                corner = (pixel - np.random.randint(self.crop_size)).clip(0, latest)
        window = tuple(map(slice, corner, corner + self.crop_size))
        for key in ("img", *results.get("seg_fields", ())):
            results[key] = _thickened(results[key][window], least)
        results["img_shape"] = results["img"].shape[:2]
        return results


def _thickened(pixels: np.ndarray, least: np.ndarray) -> np.ndarray:
    missing = [(0, count) for count in (least - pixels.shape[:2]).clip(0)]
    if not np.any(missing):
        return pixels
    return np.pad(pixels, [*missing, *[(0, 0)] * (pixels.ndim - 2)], "symmetric")

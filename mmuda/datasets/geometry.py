"""Pipeline steps that resize and crop images of any type and number of bands."""

from typing import Any

import mmcv
import numpy as np
import torch
import torch.nn.functional as F
from mmcv.transforms import BaseTransform
from mmseg.datasets import transforms as stock

from mmuda.reading.masks import IGNORE
from mmuda.registry import TRANSFORMS


def resized_like_pillow(image: np.ndarray, size: tuple[int, int], mode: str) -> np.ndarray:
    """`size` is a width and height. Pillow takes only bytes, so torch does floats."""
    if _suits_pillow(image):
        return mmcv.imresize(image, size, interpolation=mode, backend="pillow")
    bands = torch.from_numpy(image.astype(np.float32)).permute(2, 0, 1)[None]
    resized = F.interpolate(bands, size[::-1], mode=mode, antialias=True)
    return resized[0].permute(1, 2, 0).contiguous().numpy()


def _suits_pillow(image: np.ndarray) -> bool:
    return image.dtype == np.uint8 and np.atleast_3d(image).shape[2] <= 3


@TRANSFORMS.register_module()
class Resize(stock.Resize):
    """mmseg's `Resize`, whose Pillow backend here also takes floats and many bands."""

    def _resize_img(self, results: dict) -> None:
        image = results.get("img")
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


@TRANSFORMS.register_module()
class CropNearClass(BaseTransform):
    """A random crop that tends to hold a rare class. With no mask, it is a plain random crop.

    Args:
        crop_size: height and width.
        chance: the probability that the crop must contain a pixel of one class. That class is drawn
            with odds of 1/√(its number of pixels).
    """

    def __init__(self, crop_size: tuple[int, int], chance: float = 0.6) -> None:
        self.crop_size, self.chance = np.array(crop_size), chance

    def transform(self, results: dict) -> dict:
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
            results[key] = results[key][window]
        results["img_shape"] = results["img"].shape[:2]
        return results

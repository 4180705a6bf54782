"""Pipeline steps for classification. Images are mmcv's BGR arrays, so its steps mix with them."""

import numpy as np
import torch
import torchvision.transforms
from mmcv.transforms import BaseTransform
from torchvision.transforms.functional import ten_crop

from mmuda.datasets.geometry import resized_like_pillow
from mmuda.registry import TRANSFORMS


@TRANSFORMS.register_module()
class LoadLabel(BaseTransform):
    """A data set reads its labels only if its pipeline has this step."""

    def transform(self, results: dict) -> dict:
        results["labels"] = results.pop("listed_label")
        return results


@TRANSFORMS.register_module()
class RandomResizedCrop(BaseTransform):
    """torchvision's, to `size` × `size`."""

    def __init__(self, size: int, area: tuple[float, float] = (0.08, 1.0)) -> None:
        self.size = size
        self.crop = torchvision.transforms.RandomResizedCrop(size, area)

    def transform(self, results: dict) -> dict:
        image = results["img"]
        shape = torch.empty(1, *image.shape[:2], device="meta")
        top, left, height, width = self.crop.get_params(shape, self.crop.scale, self.crop.ratio)
        window = image[top : top + height, left : left + width]
        results["img"] = resized_like_pillow(window, (self.size, self.size), "bilinear")
        results["img_shape"] = (self.size, self.size)
        return results


@TRANSFORMS.register_module()
class PackImage(BaseTransform):
    """The last step: a C×H×W tensor, with the path and any label.

    Args:
        ten_crop: stack the four corners and the centre of this size, and their mirror images.
    """

    def __init__(self, ten_crop: int | None = None) -> None:
        self.ten_crop = ten_crop

    def transform(self, results: dict) -> dict:
        image = torch.from_numpy(np.atleast_3d(results["img"]).copy()).permute(2, 0, 1)
        inputs = torch.stack(ten_crop(image, [self.ten_crop])) if self.ten_crop else image
        return {"inputs": inputs} | {k: results[k] for k in ("img_path", "labels") if k in results}

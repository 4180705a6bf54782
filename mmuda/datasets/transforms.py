"""Pipeline steps. They use mmseg's keys, so they mix with its own."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
import torchvision.transforms
from mmcv.transforms import BaseTransform, LoadAnnotations, LoadImageFromFile
from PIL import Image

from mmuda.datasets.class_transforms import LoadLabel
from mmuda.datasets.geometry import at_one_scale
from mmuda.datasets.scenes import read_sample
from mmuda.io.masks import IGNORE, read_values
from mmuda.io.raster import cut
from mmuda.io.rasters import open_raster
from mmuda.registry import TRANSFORMS
from mmuda.utils.errors import UserError


@TRANSFORMS.register_module(["LoadImage", "LoadImageFromFile"])
class LoadImage(LoadImageFromFile):
    """Reads by the data set's scaling, or as RGB bytes. Three channels are put in BGR order.

    A scaling with a pixel size resamples the image. Its mask keeps its size, at which it is scored,
    until it is resized or cropped. With its own `color_type` or backend, it is mmcv's loader.
    """

    def transform(self, results: dict) -> dict:
        stock = (self.color_type, self.imdecode_backend) != ("color", "cv2")
        if not (stock or self.backend_args or self.file_client_args):
            image, results["missing"] = read_sample(results)
            image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.shape[2] == 3 else image
            image = image.astype(np.float32) if self.to_float32 else image
            results = results | dict(ori_shape=image.shape[:2])
            if "scaling" in results:
                image = at_one_scale(image, results["scaling"], open_raster(results["img_path"]))
            return results | dict(img=image, img_shape=image.shape[:2])
        try:
            return super().transform(results)
        except Exception as error:  # mmcv asserts, and each decoder has errors of its own
            raise UserError(
                f"Cannot read the image {results['img_path']}. Replace the file or remove it."
            ) from error


@TRANSFORMS.register_module()
class LoadMask(BaseTransform):
    """Loads the mask as class ids, in the data set's own format."""

    def transform(self, results: dict) -> dict:
        mask = read_labels(results)
        height, width = results.get("ori_shape", mask.shape)
        if mask.shape != (height, width):
            if not results.get("mask_size_may_differ"):
                turned = (
                    " as its EXIF tag turns it, if any" if mask.shape == (width, height) else ""
                )
                raise UserError(
                    f"The mask {results['seg_map_path']} is {mask.shape[1]}×{mask.shape[0]}, but "
                    f"{results['img_path']} is {width}×{height}{turned}. Use files of one size."
                )
            mask = np.array(Image.fromarray(mask).resize((width, height), Image.Resampling.NEAREST))
        if (missing := results.get("missing")) is not None:
            mask = np.where(missing, np.uint8(IGNORE), mask)
        results["gt_seg_map"] = mask
        results["seg_fields"].append("gt_seg_map")
        return results


@TRANSFORMS.register_module()
class ColorJitter(BaseTransform):
    """torchvision's `ColorJitter`, on mmseg's BGR images.

    Floats and further bands have no hue. For them, `saturation` bounds a gain of each band.
    """

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        self.jitter = torchvision.transforms.ColorJitter(brightness, contrast, saturation, hue)

    def transform(self, results: dict) -> dict:
        if results["img"].dtype != np.uint8 or results["img"].shape[2] != 3:
            return results | {"img": self._jittered_bands(results["img"])}
        rgb = self.jitter(Image.fromarray(results["img"][..., ::-1]))
        results["img"] = np.ascontiguousarray(np.asarray(rgb)[..., ::-1])
        return results

    def _jittered_bands(self, image: np.ndarray) -> np.ndarray:
        ranges = (self.jitter.brightness, self.jitter.contrast, self.jitter.saturation)
        brightness, contrast, colour = (np.random.uniform(*(r or (1, 1))) for r in ranges)
        gains = brightness * (1 + (colour - 1) * np.random.uniform(-0.5, 0.5, image.shape[2]))
        mean = image.mean((0, 1), dtype=np.float32)
        return ((mean + contrast * (image - mean)) * gains).astype(np.float32)


def mask_page(info: Mapping[str, Any]) -> tuple[str, int]:
    """The file and the page that hold a sample's mask."""
    is_of_one_page = "piece" in info and info["piece"].page is not None
    return info["seg_map_path"], 0 if is_of_one_page else info.get("page", 0)


def read_labels(info: Mapping[str, Any]) -> np.ndarray:
    """Class ids for a sample of one of our data sets or of a stock mmseg one."""
    if "mask_format" in info:
        _, own_page, covered = info.get("piece") or (None, None, None)
        key = mask_page(info)
        if not info.get("window"):
            return info["mask_format"].read(*key)
        origin = (*key, info["img_path"], own_page, covered, type(info["mask_format"]))
        whole = info["scenes"].get(origin, lambda: info["mask_format"].read(*key))
        top, left, height, width = info["window"]
        if covered and whole.shape[:2] != covered[2:]:
            return whole.copy()  # `LoadMask` names the difference.
        y, x = covered[:2] if covered else (0, 0)
        return cut(whole, (top - y, left - x, height, width)).copy()
    table = np.minimum(np.arange(2**16), IGNORE)
    if info.get("reduce_zero_label"):
        table = np.where((table == 0) | (table == IGNORE), IGNORE, table - 1)
    relabel = np.arange(256, dtype=np.uint8)
    for old, new in (info.get("label_map") or {}).items():
        relabel[old] = new
    return relabel[table][read_values(info["seg_map_path"])]


_LABEL_LOADERS = (LoadMask, LoadAnnotations, LoadLabel)


def is_label_loader(step: Any) -> bool:
    """Whether a pipeline step, built or as a config, loads labels."""
    if not isinstance(step, Mapping):
        return isinstance(step, _LABEL_LOADERS)
    if step["type"] == "TestTimeAug":
        return any(is_label_loader(inner) for options in step["transforms"] for inner in options)
    kind = TRANSFORMS.get(step["type"]) if isinstance(step["type"], str) else step["type"]
    return isinstance(kind, type) and issubclass(kind, _LABEL_LOADERS)


def without_labels(pipeline: list) -> list:
    """A pipeline config with the steps that load labels taken out."""
    steps = []
    for step in pipeline:
        if step["type"] == "TestTimeAug":
            stages = [without_labels(options) for options in step["transforms"]]
            steps.append({**step, "transforms": [options for options in stages if options]})
        elif not is_label_loader(step):
            steps.append(step)
    return steps

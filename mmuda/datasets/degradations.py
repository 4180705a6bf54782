"""Simulated shifts. An image is spoilt in the same way whenever it is read."""

from pathlib import Path

import cv2
import numpy as np
from mmcv.transforms import BaseTransform

from mmuda.registry import TRANSFORMS
from mmuda.utils.seeding import derive_seed


class _Degradation(BaseTransform):
    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def degrade(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def transform(self, results: dict) -> dict:
        rng = np.random.default_rng(derive_seed(self.seed, Path(results["img_path"]).name))
        return results | {"img": self.degrade(results["img"].astype(np.float32), rng)}


@TRANSFORMS.register_module()
class PoorCamera(_Degradation):
    """Blurred, darkened, noisy, and then a JPEG of quality 40."""

    def degrade(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        blurred = cv2.GaussianBlur(image, (0, 0), image.shape[1] / 400)
        noisy = 0.7 * blurred + 6 * rng.standard_normal(image.shape, np.float32)
        _, encoded = cv2.imencode(".jpg", _bytes(noisy), [cv2.IMWRITE_JPEG_QUALITY, 40])
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


@TRANSFORMS.register_module()
class Fog(_Degradation):
    """Patchy haze, thickest from the middle row upward: the row stands in for depth."""

    def degrade(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        height, width = image.shape[:2]
        depth = np.interp(np.linspace(0, 1, height), [0.55, 1], [1, 0.3])[:, None]
        patches = cv2.resize(rng.uniform(0.7, 1.3, (4, 5)), (width, height))
        clear = np.exp(-rng.uniform(1.5, 2.2) * depth * patches).astype(np.float32)[..., None]
        return _bytes(clear * image + (1 - clear) * np.float32(rng.uniform(150, 200)))


def _bytes(image: np.ndarray) -> np.ndarray:
    return np.rint(image).clip(0, 255).astype(np.uint8)

"""From a loader's bytes to the network's input. No step waits for a GPU."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor
from mmseg import models as stock

from mmuda.registry import MODELS


@MODELS.register_module()
class ImageNormaliser(BaseDataPreprocessor):
    """Subtracts `mean` from a batch and divides it by `std`. By default BGR becomes RGB."""

    def __init__(
        self, mean: Sequence[float], std: Sequence[float], bgr_to_rgb: bool = True
    ) -> None:
        super().__init__()
        self.flips_channels = bgr_to_rgb
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1), persistent=False)

    def forward(self, data: dict, training: bool = False) -> dict:
        data = self.cast_data(data)
        flips = self.flips_channels and data["inputs"].shape[-3] == 3
        images = data["inputs"].flip(-3) if flips else data["inputs"]
        return data | {"inputs": (images - self.mean) / self.std}


@MODELS.register_module()
class SegDataPreProcessor(stock.SegDataPreProcessor):
    """mmseg's own reorders channels by a list of indices, whose copy to a GPU blocks."""

    def __init__(self, bgr_to_rgb: bool = False, rgb_to_bgr: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.flips_channels = bgr_to_rgb or rgb_to_bgr

    def forward(self, data: dict, training: bool = False) -> dict:
        data = self.cast_data(data)
        if self.flips_channels and len(data["inputs"][0]) == 3:
            data["inputs"] = [image.flip(0) for image in data["inputs"]]
        return super().forward(data, training)

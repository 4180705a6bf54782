"""From an image's bytes to the network's input, as the run's test pipeline goes."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmuda.deploying.trained import Trained
from mmuda.engine.config import dataset_configs
from mmuda.errors import UserError

SIMULATED_SHIFTS = ("Fog", "PoorCamera")
_LUMA = (0.299, 0.587, 0.114)


class Preparation(nn.Module):
    """N×H×W×3 RGB bytes of any size in, normalised N×C×h×w out. It can be exported.

    Attributes:
        size: height and width that every image is resized to, if there is one.
    """

    def __init__(self, trained: Trained) -> None:
        super().__init__()
        self.size: tuple[int, int] | None = None
        self.limits: list[int] | None = None  # of the shorter and the longer side
        self.crop: int | None = None
        self.mode, self.antialias = "bilinear", True
        for step in trained.test_pipeline:
            self._follow(step, trained)
        for dataset in dataset_configs(trained.stored("test_dataloader")):
            if dataset["type"] == "Digits":
                self.size = (dataset.get("size", 28),) * 2
        own = trained.model.data_preprocessor
        self.mean = nn.Buffer(getattr(own, "mean", torch.zeros(3, 1, 1)).clone())
        self.std = nn.Buffer(getattr(own, "std", torch.ones(3, 1, 1)).clone())
        self.is_bgr = not getattr(own, "flips_channels", getattr(own, "channel_conversion", True))

    def forward(self, images: Tensor) -> Tensor:
        return self.normalised(self.resized(images.permute(0, 3, 1, 2).float()))

    def resized(self, pixels: Tensor) -> Tensor:
        if size := self.size_for(*pixels.shape[2:]):
            # Pillow rounds to bytes after each axis.
            for step in [(pixels.shape[2], size[1]), size] if self.antialias else [size]:
                pixels = F.interpolate(pixels, step, mode=self.mode, antialias=self.antialias)
                pixels = (pixels + 0.5).floor().clamp(0, 255)
        if self.crop:
            top, left = ((side - self.crop) // 2 for side in pixels.shape[2:])
            pixels = pixels[..., top : top + self.crop, left : left + self.crop]
        return pixels

    def normalised(self, pixels: Tensor) -> Tensor:
        if len(self.mean) == 1:
            pixels = (pixels * pixels.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True).round()
        return ((pixels.flip(1) if self.is_bgr else pixels) - self.mean) / self.std

    def size_for(self, height: int, width: int) -> tuple[Any, Any] | None:
        if not self.limits:
            return self.size
        # mmcv's rule in whole numbers, which an exported graph can follow.
        sides = torch.sym_min(height, width), torch.sym_max(height, width)
        new_height, new_width = (
            torch.sym_min(
                *(
                    (2 * length * limit + side) // (2 * side)
                    for limit, side in zip(self.limits, sides, strict=True)
                )
            )
            for length in (height, width)
        )
        return torch.sym_max(new_height, 1), torch.sym_max(new_width, 1)

    def _follow(self, step: Mapping[str, Any], trained: Trained) -> None:
        kind = step["type"].rpartition(".")[2]
        mode = step.get("interpolation", "bilinear")
        if kind == "Resize" and step.get("scale") and mode in ("bilinear", "bicubic"):
            width, height = [step["scale"]] * 2 if isinstance(step["scale"], int) else step["scale"]
            if step.get("keep_ratio"):
                self.limits = sorted((width, height))
            else:
                self.size = height, width
            self.mode, self.antialias = mode, step.get("backend") == "pillow"
        elif kind == "CenterCrop" and isinstance(step["crop_size"], int):
            self.crop = step["crop_size"]
        elif kind.startswith(("Load", "Pack", *SIMULATED_SHIFTS)):
            self.crop = step.get("ten_crop") or self.crop  # the centre stands for the ten
        else:
            raise UserError(
                f"The test pipeline of {trained.path} has the step {dict(step)}, which only "
                "`mmuda test` can follow. Use that with --out."
            )

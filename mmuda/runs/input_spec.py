"""How an image becomes a model's input. It is stored in the checkpoint and in the ONNX file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import torch

from mmuda.datasets.configs import dataset_configs
from mmuda.io.scaling import Scaling
from mmuda.models.inference import windows_of
from mmuda.models.windows import Windows
from mmuda.utils.errors import UserError

SIMULATED_SHIFTS = ("Fog", "PoorCamera")


@dataclass(frozen=True)
class InputSpec:
    """The steps are in this order: scaling, resizing, cropping, normalising, and windows.

    Attributes:
        mean, std: of each channel, for values from 0 to 255.
        is_bgr: whether the network takes blue first.
        scaling: the target domain's. With None, every image is read as RGB bytes.
        size: the height and width that every image is resized to.
        limits: instead, the most that the shorter and the longer side may have.
        mode, antialias: the filter for either.
        crop: the side of the square that is kept from the centre.
        windows: those that the network is run on.
        image_sides: √(height × width) of the smallest and the largest target image in training.
        may_align_corners: whether logits go back to the image's size with the model's own
            `align_corners`, as in scoring. Runs of version 0.1 predict without it.
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]
    is_bgr: bool = False
    scaling: Scaling | None = None
    size: tuple[int, int] | None = None
    limits: tuple[int, int] | None = None
    mode: str = "bilinear"
    antialias: bool = True
    crop: int | None = None
    windows: Windows | None = None
    image_sides: tuple[int, int] | None = None
    may_align_corners: bool = True

    @classmethod
    def of_run(cls, model: Any, config: Mapping[str, Any], test_pipeline: Sequence[Any]) -> Self:
        """The spec that a run's config amounts to. Raises UserError if no spec can follow it."""
        own = model.data_preprocessor
        mean, std = (
            tuple(
                round(x, 4) for x in getattr(own, name, torch.full([3], neutral)).flatten().tolist()
            )
            for name, neutral in (("mean", 0.0), ("std", 1.0))
        )
        fields: dict[str, Any] = {}
        for step in test_pipeline:
            fields |= _fields_of(step)
        for dataset in dataset_configs(config.get("test_dataloader")):
            if dataset["type"] == "Digits":
                fields["size"] = (dataset.get("size", 28),) * 2
        for dataset in dataset_configs((config.get("train_dataloader") or {}).get("target")):
            if dataset.get("scaling") is not None:
                fields["scaling"] = Scaling(**dataset["scaling"])
        flips = getattr(own, "flips_channels", getattr(own, "channel_conversion", True))
        sides = config.get("image_sides")
        fields |= dict(windows=windows_of(model), image_sides=sides and tuple(sides))
        return cls(mean, std, not flips and len(mean) == 3, **fields)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        def restored(fields: Mapping[str, Any]) -> dict[str, Any]:
            return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}

        fields = restored(stored)
        for key, kind in (("scaling", Scaling), ("windows", Windows)):
            fields[key] = fields.get(key) and kind(**restored(fields[key]))
        return cls(**fields)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def resizes(self) -> bool:
        return bool(self.size or self.limits)

    @property
    def frame(self) -> Sequence[int]:
        """That of the scaling, if the model keeps images at one scale."""
        return self.scaling.frame if self.scaling else ()

    def aligns_corners(self, model: Any) -> bool:
        """The `align_corners` with which `model`'s logits are resized to the image."""
        return self.may_align_corners and getattr(model, "align_corners", False)

    def size_for(self, height: int, width: int) -> tuple[Any, Any] | None:
        """What an image of that size is resized to, or None if it keeps its size."""
        if not self.limits:
            return self.size
        # This is mmcv's rule in whole numbers, which an exported graph can follow.
        sides = torch.sym_min(height, width), torch.sym_max(height, width)
        bounds = list(zip(self.limits, sides, strict=True))
        new_height, new_width = (
            torch.sym_min(*((2 * length * limit + side) // (2 * side) for limit, side in bounds))
            for length in (height, width)
        )
        return torch.sym_max(new_height, 1), torch.sym_max(new_width, 1)


def _fields_of(step: Mapping[str, Any]) -> dict[str, Any]:
    kind = str(step["type"]).rpartition(".")[2]
    mode = step.get("interpolation", "bilinear")
    if kind == "Resize" and step.get("scale") and mode in ("bilinear", "bicubic"):
        width, height = [step["scale"]] * 2 if isinstance(step["scale"], int) else step["scale"]
        shape = {"size": (height, width)}
        if step.get("keep_ratio"):
            shape = {"limits": (min(width, height), max(width, height))}
        return {**shape, "mode": mode, "antialias": step.get("backend") == "pillow"}
    if kind == "CenterCrop" and isinstance(step["crop_size"], int):
        return {"crop": step["crop_size"]}
    if kind.startswith(("Load", "Pack", *SIMULATED_SHIFTS)):
        return {"crop": step["ten_crop"]} if step.get("ten_crop") else {}  # the centre of the ten
    raise UserError(
        f"The run's test pipeline has the step {dict(step)}, which only `mmuda test` can follow. "
        "Use that with --out."
    )

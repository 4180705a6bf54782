"""How a network's input is prepared, as its own processor, config or weights say."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from mmuda.models.own import specs
from mmuda.utils.errors import UserError

STATISTIC = re.compile(r"(.*\.)?_?(pixel_|image_|img_|input_|rgb_)?(mean|std)")  # a buffer's key
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")


class ExpectedInput(NamedTuple):
    """What is not known is None.

    Attributes:
        mean, std: in the network's order of channels, for images of 0 to 1.
        size: the height and width that images are resized to.
        limits: the most for the shorter and the longer side, if resizing keeps an image's shape.
        note: for the plan.
        doubt: why the user must give the mean and std.
    """

    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    size: tuple[int, int] | None = None
    limits: tuple[int, int] | None = None
    is_bgr: bool = False
    note: str = ""
    doubt: str = ""


def expected_input(
    spec: str, network: nn.Module, bands: int, checkpoint: Mapping[str, Tensor]
) -> ExpectedInput:
    """The weights know best, since a library knows only how its own were trained."""
    expected = _of_library(spec, network, bands)
    if inside := _statistics_in(dict(network.named_buffers()), bands):
        note = " It has a mean and std of its own, with which it normalises them."
        return expected._replace(mean=[0], std=[1 / _white(*inside[0])], note=note, doubt="")
    if len(beside := _statistics_in(checkpoint, bands)) > 1:
        return expected._replace(doubt="The checkpoint holds several means and stds.")
    if beside:
        mean, std = ([x / _white(*beside[0]) for x in values] for values in beside[0])
        note = " The checkpoint holds a mean and std."
        return expected._replace(mean=mean, std=std, note=note, doubt="")
    return expected


def hugging_face_processor(spec: str) -> Any:
    """That of `hf:DIR`, or None if the folder has none."""
    folder = Path(spec.removeprefix("hf:")).expanduser()
    if not (spec.startswith("hf:") and any((folder / f).is_file() for f in _PROCESSOR_FILES)):
        return None
    try:
        return specs.library("hf").AutoImageProcessor.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load the image processor in {folder}: {error}") from error


def _of_library(spec: str, network: Any, bands: int) -> ExpectedInput:
    if processor := hugging_face_processor(spec):
        return _of_processor(processor, bands)
    if spec.startswith("hf:") and type(network).__name__.endswith("Classification"):
        size = getattr(network.config, "image_size", None)
        return ExpectedInput(size=(size, size) if isinstance(size, int) else size and tuple(size))
    if timm := getattr(network, "pretrained_cfg", None):
        return ExpectedInput(
            timm.get("mean"), timm.get("std"), timm.get("input_size", ())[1:] or None
        )
    if spec in ("torchvision:googlenet", "torchvision:inception_v3"):
        note = (
            " torchvision's pretrained weights turn on `transform_input`, which no checkpoint "
            "records, and which turns ImageNet's mean and std into 0.5. Give --mean and --std only "
            "if you trained without it."
        )
        return ExpectedInput([0.5], [0.5], (299, 299) if "inception" in spec else None, note=note)
    return ExpectedInput()


def _of_processor(processor: Any, bands: int) -> ExpectedInput:
    """Found from what it makes of flat images, since each processor has settings of its own."""

    def processed(colour: Any, size: tuple[int, int] = (224, 224)) -> np.ndarray:
        image = np.full((*size, bands), colour, np.uint8)
        try:
            batch = processor(image, return_tensors="pt", input_data_format="channels_last")
        except Exception as error:  # Other people's code can raise anything.
            raise UserError(
                f"The image processor of --model fails on an image of {bands} bands: {error}\n"
                "Remove its file from the folder, and give --mean, --std and --size."
            ) from error
        return batch["pixel_values"][0].double().numpy()

    images = [processed(colour) for colour in (0, 255, 255 * (np.arange(bands) == 0))]
    height, width = size = images[0].shape[1:]
    black, white, red = (image[:bands, height // 2, width // 2] for image in images)
    std = 1 / (white - black)
    expected = ExpectedInput(
        (0 - black * std).round(6).tolist(),
        [float(f"{value:.6g}") for value in std],
        is_bgr=bands == 3 and bool(red[2] > black[2]),
    )
    if not getattr(processor, "do_rescale", True) and processor.do_normalize and max(std) < 1 / 255:
        doubt = "The image processor does not rescale, yet its mean and std are for 0 to 1."
        expected = expected._replace(doubt=doubt)
    if processed(0, (448, 448)).shape[1:] != size:
        return expected
    strip = processed(0, (56, 448)).shape[1:]
    return expected._replace(size=size, limits=None if strip == size else (min(size), max(strip)))


def _statistics_in(tensors: Mapping[str, Tensor], bands: int) -> list[tuple[Sequence[float], ...]]:
    """The different pairs of a mean and a std that could be an image's."""
    found = {
        key: tuple(value.flatten().tolist())
        for key, value in tensors.items()
        if STATISTIC.fullmatch(key) and value.numel() in (1, bands)
    }
    names = ((key, key.removesuffix("mean") + "std") for key in found if key.endswith("mean"))
    return list({(found[mean], found[std]) for mean, std in names if std in found})


def _white(mean: Sequence[float], std: Sequence[float]) -> int:
    """The value of white in the images that these are for."""
    return 255 if max(*mean, *std) > 1 else 1

"""Starting from a segmentor that was trained with mmsegmentation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from mmuda.engine.config import load_config
from mmuda.io.names import match_names
from mmuda.models.pretrained import split_off_pretrained
from mmuda.models.weights import read_weights_file, tensors_in
from mmuda.models.windows import Windows
from mmuda.utils.errors import UserError, blame_config


@dataclass(frozen=True)
class StartingModel:
    """What a plan takes from a user's model. Sizes are a height and width.

    Attributes:
        model: its config, as a `BiDecoderSegmentor` or an `OwnNetwork`.
        settings: `load_from` and any `custom_imports`.
        size, keeps_ratio: of the resizing in its test pipeline.
        crop: what it was trained on.
        weights: of `model`, as the user gave them.
        description: for the plan.
        classes: the names that it was read with.
    """

    name: str
    model: Mapping[str, Any]
    settings: Mapping[str, Any]
    size: tuple[int, int] | None
    keeps_ratio: bool
    crop: tuple[int, int] | None
    windows: Windows | None
    weights: Mapping[str, Tensor] = field(default_factory=dict, repr=False, compare=False)
    description: str = ""
    classes: Sequence[str] = ()

    @property
    def task(self) -> str:
        return "classification" if self.model["type"] == "OwnClassifier" else "segmentation"

    @property
    def is_mmseg(self) -> bool:
        return "decode_head" in self.model


def read_starting_model(config: Path, checkpoint: Path, classes: Sequence[str]) -> StartingModel:
    stock = load_config(config).to_dict()
    model = stock.get("model") or {}
    if not str(model.get("type")).endswith(("EncoderDecoder", "BiDecoderSegmentor")):
        raise UserError(f"--model {config} must have a `model` of the type EncoderDecoder.")
    _require_classes(model["decode_head"].get("num_classes"), checkpoint, classes)
    preprocessor = dict(model.get("data_preprocessor") or stock.get("data_preprocessor") or {})
    identity = dict(type="SegDataPreProcessor", mean=[0, 0, 0], std=[1, 1, 1])
    model |= dict(type="BiDecoderSegmentor", pretrained=None, auxiliary_head=None)
    model["backbone"], _ = split_off_pretrained(model["backbone"])
    model["data_preprocessor"] = (
        identity | preprocessor | dict(size=None, size_divisor=1, test_cfg=None)
    )
    settings = {"load_from": str(checkpoint.resolve())}
    if stock.get("custom_imports"):
        settings["custom_imports"] = stock["custom_imports"]
    tested = (stock.get("test_dataloader") or {}).get("dataset", {}).get("pipeline")
    steps = tested or stock.get("test_pipeline") or ()
    resizing: Any = next((step for step in steps if isinstance(step.get("scale"), Sequence)), {})
    size, crop = resizing.get("scale"), preprocessor.get("size")
    with blame_config("model.test_cfg"):
        windows = Windows.of(model.get("test_cfg"))
    keeps_ratio = bool(resizing.get("keep_ratio"))
    return StartingModel(
        config.stem,
        model,
        settings,
        size and (size[1], size[0]),
        keeps_ratio,
        crop and (crop[0], crop[1]),
        windows,
        tensors_in(read_weights_file(checkpoint)),
        f"It is {config.stem}, as --model says.",
        classes,
    )


def reduces_zero_label(config: Path) -> bool:
    """Whether its data set or its pipeline takes a mask's 0 as unlabelled, and 1 as class 0."""
    stock = load_config(config).to_dict()
    dataset = (stock.get("test_dataloader") or {}).get("dataset", {})
    steps = dataset.get("pipeline") or stock.get("test_pipeline") or ()
    return any(part.get("reduce_zero_label") for part in (dataset, *steps))


def _require_classes(count: int | None, checkpoint: Path, classes: Sequence[str]) -> None:
    if count != len(classes):
        raise UserError(
            f"--model has {count} classes and the data {len(classes)}. List the model's classes, "
            "in its order."
        )
    meta = read_weights_file(checkpoint).get("meta")
    own = (meta.get("dataset_meta") or meta).get("classes") if isinstance(meta, Mapping) else None
    places = match_names(classes, [str(name) for name in own or ()])
    for index, name in enumerate(classes):
        if places[name] not in (None, index):
            raise UserError(
                f"{name} is class {places[name]} of {checkpoint} and class {index} of the data. "
                "List the classes in the model's order, each with its mask value."
            )

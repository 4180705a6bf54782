"""`--model` and the options that go with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from mmuda.datasets.class_base import MAX_IMAGE_CLASSES
from mmuda.engine.config import load_config
from mmuda.files import StrPath
from mmuda.io.classes_file import is_coco, read_classes
from mmuda.io.mask_sets import class_list
from mmuda.models.own import specs
from mmuda.planner.data.inputs import Inputs, ReadingRules
from mmuda.planner.own_model.mmseg_start import StartingModel, read_starting_model
from mmuda.planner.own_model.torch_start import read_own_model
from mmuda.runs.places import Paths, as_paths
from mmuda.utils.errors import UserError


@dataclass(frozen=True)
class ModelOptions:
    """`size` is a height and width."""

    model: StrPath | nn.Module | None = None
    checkpoint: StrPath | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    size: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.model is None and (self.checkpoint or self.mean or self.std):
            raise UserError("--checkpoint, --mean and --std go with --model.")
        if self.is_mmseg and str(self.model).endswith((".pth", ".pt", ".ckpt", ".safetensors")):
            raise UserError(
                f"--model names the network, and {self.model} is a file of weights. Give it as "
                f"--checkpoint. --model is {specs.FORMS}."
            )
        if self.is_mmseg and (self.mean or self.std or not self.checkpoint):
            raise UserError(
                f"--model {self.model} is taken for an mmseg config, which needs --checkpoint and "
                f"has its own mean and std. --model is {specs.FORMS}."
            )

    @property
    def is_mmseg(self) -> bool:
        return self.model is not None and not specs.is_spec(self.model)

    def admit(self) -> None:
        """Let a stored run of this model be built."""
        if self.is_mmseg:
            load_config(str(self.model))  # It imports the modules that the model needs.
        elif self.model is not None:
            specs.admit(self.model if isinstance(self.model, nn.Module) else str(self.model))

    def read(self, classes: Sequence[str]) -> StartingModel:
        checkpoint = Path(self.checkpoint).expanduser() if self.checkpoint else None
        if self.is_mmseg and checkpoint:
            return read_starting_model(Path(str(self.model)), checkpoint, classes)
        model = self.model if isinstance(self.model, nn.Module) else str(self.model)
        return read_own_model(model, checkpoint, classes, self.mean, self.std, self.size)

    def with_inputs(
        self, rules: ReadingRules, **places: Paths
    ) -> tuple[Inputs, StartingModel | None]:
        """The model is read now if the data alone does not give the task and the classes' order."""
        if self.model is None or places.get("source_masks"):
            return Inputs.of(rules, None, (), **places), None
        if not (files := as_paths(places.get("classes"))):
            raise UserError("--model needs --classes, with its classes in their order.")
        listed = class_list(files[0], files[0]) if is_coco(files[0]) else None
        names = (listed or read_classes(files[0], MAX_IMAGE_CLASSES)).names
        start = self.read(names)
        if places.get("source") and start.task == "segmentation":
            raise UserError("--model is a segmentor, so --source needs --source-masks.")
        return Inputs.of(rules, start.task, names, **places), start

    def for_data(self, task: str, classes: Sequence[str]) -> StartingModel | None:
        """The model, if there is one, for data whose masks have given the classes."""
        start = None if self.model is None else self.read(classes)
        if start and start.task != task:
            raise UserError(f"--model is for {start.task}, and the data is for {task}.")
        return start

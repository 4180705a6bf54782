"""`--model` and the options that go with it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from mmuda.datasets.class_base import MAX_IMAGE_CLASSES
from mmuda.engine.config import load_config
from mmuda.files import StrPath, list_files
from mmuda.io.classes_file import ClassList, is_coco, read_classes
from mmuda.io.mask_sets import class_list
from mmuda.io.pairing import MASK_ENDINGS
from mmuda.models.own import specs
from mmuda.planner.data.inputs import Inputs, ReadingRules, with_nnunet_sources
from mmuda.planner.data.reading import Outputs
from mmuda.planner.own_model.expected_input import hugging_face_processor
from mmuda.planner.own_model.mmseg_start import (
    StartingModel,
    read_starting_model,
    reduces_zero_label,
)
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
        places = with_nnunet_sources(places)
        self._require_values_from_1(places)
        has_labels = places.get("target_masks") or places.get("target_labels")
        if self.model is None and has_labels and not places.get("source"):
            return _with_labels_alone(rules, places), None
        outputs = None if self.model is None else Outputs("model")
        if self.model is None or places.get("source_masks"):
            return replace(Inputs.of(rules, None, (), **places), outputs=outputs), None
        if not (files := as_paths(places.get("classes"))):
            raise UserError("--model needs --classes, with its classes in their order.")
        listed = class_list(files[0], files[0]) if is_coco(files[0]) else None
        start = self._read_listed(listed or read_classes(files[0], MAX_IMAGE_CLASSES))
        if places.get("source") and start.task == "segmentation":
            raise UserError("--model is a segmentor, so --source needs --source-masks.")
        return replace(
            Inputs.of(rules, start.task, start.classes, **places), outputs=outputs
        ), start

    def for_data(self, task: str, classes: Sequence[str]) -> StartingModel | None:
        """The model, if there is one, for data whose masks have given the classes."""
        start = None if self.model is None else self.read(classes)
        if start and start.task != task:
            raise UserError(f"--model is for {start.task}, and the data is for {task}.")
        return start

    def _read_listed(self, listed: ClassList) -> StartingModel:
        """`ignore` marks pixels with no label, so only a classifier has a class of that name."""
        labelled = listed.without_ignore().names
        if labelled != listed.names:
            with suppress(UserError):  # A segmentor has one class fewer.
                if (start := self.read(listed.names)).task == "classification":
                    return start
        return self.read(labelled)

    def _require_values_from_1(self, places: Mapping[str, Paths]) -> None:
        """Some models were trained on masks in which 0 is unlabelled and 1 is the first class."""
        files = as_paths(places.get("classes"))
        masks = [path for name in places if "masks" in name for path in as_paths(places[name])]
        if not (masks and files and (setting := self._reducing_setting)) or is_coco(files[0]):
            return
        if not any(folder.is_dir() and list_files(folder, MASK_ENDINGS) for folder in masks):
            return  # A labelling tool's files name their classes.
        listed = read_classes(files[0])
        if not listed.colours and (not listed.values or listed.values[0] == 0):
            raise UserError(
                f"--model has {setting}, so its masks have 0 for unlabelled pixels and 1 for "
                f"{listed.names[0]}. Write each class's value after its name in {files[0]}, from "
                f"`{listed.names[0]} 1` on, and give --ignore 0. If 0 is {listed.names[0]} in "
                f"these masks, turn {setting} off."
            )

    @property
    def _reducing_setting(self) -> str | None:
        if self.is_mmseg:
            return "reduce_zero_label" if reduces_zero_label(Path(str(self.model))) else None
        processor = hugging_face_processor(str(self.model))
        return "do_reduce_labels" if getattr(processor, "do_reduce_labels", False) else None


def _with_labels_alone(rules: ReadingRules, places: Mapping[str, Paths]) -> Inputs:
    """With neither a source nor a model, the kind of the target's labels gives the task."""
    if not (files := as_paths(places.get("classes"))):
        raise UserError("With no --source, give --classes, a file with one class a line.")
    if places.get("target_masks"):
        task, listed = "segmentation", class_list(files[0], files[0], rules.ignore, True)
    else:
        task, listed = "classification", read_classes(files[0], MAX_IMAGE_CLASSES)
    return Inputs.of(rules, task, listed.names, **places)

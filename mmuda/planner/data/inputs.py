"""What a user gives to `check` and `adapt`: folders, and how to read them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mmuda.io import nnunet
from mmuda.io.classes_file import is_coco, read_classes
from mmuda.io.limits import ValueRange
from mmuda.io.run_length_tables import TABLE_ENDINGS
from mmuda.planner.data.reading import Outputs
from mmuda.runs.places import Paths, as_paths, located, places_of
from mmuda.utils.errors import UserError

_LISTS = (".txt", ".csv", ".tsv", ".lst")


@dataclass(frozen=True)
class ReadingRules:
    """The options that override what the data profile would choose or refuse."""

    ignore: Sequence[int] = ()
    bands: Sequence[int] | None = None
    value_range: ValueRange | None = None
    nodata: float | None = None
    mask_pattern: str | None = None
    mask_threshold: float | None = None
    undrawn_is_empty: bool = False
    skip_unmasked: bool = False
    flat_masks: bool = False


@dataclass(frozen=True)
class Inputs:
    """Absolute paths. With `source_masks`, one for each source, the task is segmentation.

    Attributes:
        model_task, model_classes: those of `--model`, where the source does not give them.
        empty_in: the `target_masks` whose undrawn images an earlier round took as empty.
        outputs: those of the network that the run starts from, if it starts from one.
    """

    source: tuple[Path, ...]
    target: tuple[Path, ...]
    source_masks: tuple[Path, ...] = ()
    classes: tuple[Path, ...] = ()
    val: tuple[Path, ...] = ()
    val_masks: tuple[Path, ...] = ()
    rules: ReadingRules = ReadingRules()
    target_masks: tuple[Path, ...] = ()
    target_labels: tuple[Path, ...] = ()
    model_task: str | None = None
    model_classes: tuple[str, ...] = ()
    empty_in: tuple[Path, ...] = ()
    outputs: Outputs | None = None

    @classmethod
    def of(
        cls,
        rules: ReadingRules | None = None,
        model_task: str | None = None,
        model_classes: Sequence[str] = (),
        **given: Paths,
    ) -> Self:
        given = with_nnunet_sources(given)
        paths: dict[str, Any] = {name: as_paths(place) for name, place in given.items()}
        if not ((paths.setdefault("source", ()) or model_task) and paths.get("target")):
            raise UserError(
                "Give both --source and --target or, if the source data is gone, --model and "
                "--target."
            )
        known: dict[str, Any] = dict(model_task=model_task, model_classes=tuple(model_classes))
        return cls(**paths, **known, rules=rules or ReadingRules())

    def __post_init__(self) -> None:
        segments = self.task == "segmentation"
        if self.target_labels if segments else self.target_masks:
            raise UserError(
                "Give --target-masks to segment, with --source-masks or a segmentor as --model, "
                "and --target-labels to classify."
            )
        for name, paths in self._paths.items():
            files: tuple[str, ...] = _LISTS
            if "masks" in name:
                files = (".json", *TABLE_ENDINGS)
            elif segments:
                files = () if name == "target" else (".txt",)
            for path in paths if name != "classes" else ():
                if not (path.is_dir() or (path.is_file() and path.suffix.lower() in files)):
                    others = f", nor a {'/'.join(files)} file" if files else ""
                    cure = " Give a folder that holds it." if path.is_file() else ""
                    raise UserError(
                        f"--{name.replace('_', '-')} {path} is not a folder{others}.{cure}"
                    )
        if max(map(len, (self.classes, self.val, self.val_masks))) > 1:
            raise UserError("Give --classes, --val and --val-masks once each.")
        if segments:
            self._require_masks()
            return
        rules = self.rules
        for_masks = self.val_masks or rules.ignore or rules.mask_pattern or rules.flat_masks
        has_no_list = all(map(Path.is_dir, self.source)) and not self.model_classes
        if for_masks or rules.mask_threshold is not None or (self.classes and has_no_list):
            raise UserError(
                "--classes, --ignore, --val-masks and the --mask options are for segmentation: add "
                "--source-masks. To classify, leave them out; the source's sub-folders are the "
                "classes."
            )

    def _require_masks(self) -> None:
        if len(self.source_masks) != len(self.source):
            raise UserError(
                f"There are {len(self.source)} of --source and {len(self.source_masks)} of "
                "--source-masks. Give each source its masks, in the same order."
            )
        are_coco = all(m.is_file() and m.suffix.lower() == ".json" for m in self.source_masks)
        if not (self.classes or are_coco):
            raise UserError("--source-masks needs --classes, a file with one class a line.")
        if bool(self.val) != bool(self.val_masks):
            raise UserError("Give --val and --val-masks together.")

    @property
    def task(self) -> str:
        return "segmentation" if self.source_masks else self.model_task or "classification"

    @property
    def roles(self) -> tuple[str, ...]:
        labelled = ("labelled_target",) * bool(self.labels)
        return *("source",) * bool(self.source), "target", *labelled, *("val",) * bool(self.val)

    @property
    def labels(self) -> tuple[Path, ...]:
        """Where the labels of target images are that may train."""
        return self.target_masks or self.target_labels

    @property
    def places(self) -> dict[str, list[str]]:
        return places_of(**self._paths)

    @property
    def _paths(self) -> dict[str, tuple[Path, ...]]:
        others = ("rules", "model_task", "model_classes", "empty_in", "outputs")
        return {name: paths for name, paths in vars(self).items() if name not in others}

    def datasets(self, role: str) -> list[dict[str, Any]]:
        """The config of each folder's data set, with no pipeline and the default scaling."""
        if role == "labelled_target" and self.target_masks:
            config = self.datasets("target")[0] | dict(type="LabelledTarget")
            del config["data_root"]
            config.pop("reserves_ignore", None)  # It is given the run's classes.
            empty_in = self.target_masks if self.rules.undrawn_is_empty else self.empty_in
            config["undrawn_left_out"] = [
                number for number, place in enumerate(self.target_masks) if place not in empty_in
            ]
            return [config | dict(images=self.places["target"], masks=self.places["target_masks"])]
        folders = self.target_labels if role == "labelled_target" else getattr(self, role)
        masks = {"source": self.source_masks, "val": self.val_masks}.get(role)
        configs: list[dict[str, Any]] = []
        for index, images in enumerate(folders):
            own_masks = masks[index] if masks else None
            config = located(images, own_masks, self.task) | {"scaling": {}}
            if self.task == "segmentation":
                listed = self.classes or self.source_masks[index if role == "source" else 0 :]
                config |= dict(classes_from=str(listed[0]), ignore=list(self.rules.ignore))
                if own_masks and self.rules.skip_unmasked:
                    config["skip_unmasked"] = True
                if _lists_ignore(listed[0]):
                    config["reserves_ignore"] = True
                for name in ("mask_pattern", "mask_threshold"):
                    if (value := getattr(self.rules, name)) is not None:
                        config[name] = value
            elif images.is_file():
                config["classes_file"] = str(self.classes[0]) if self.classes else None
                if role == "labelled_target":
                    config["also_in"] = [str(folder) for folder in self.target if folder.is_dir()]
            configs.append(config)
        return configs


def with_nnunet_sources(places: Mapping[str, Paths]) -> dict[str, Paths]:
    """An nnU-Net raw folder as `source` stands for its images, its masks and its classes."""
    sources = as_paths(places.get("source"))
    if not (sources and all(map(nnunet.is_raw_folder, sources))):
        return dict(places)
    return {
        **places,
        "source": [folder / nnunet.IMAGES for folder in sources],
        "source_masks": places.get("source_masks") or [own / nnunet.LABELS for own in sources],
        "classes": places.get("classes") or sources[0] / nnunet.DESCRIPTION,
    }


def _lists_ignore(classes: Path) -> bool:
    with suppress(UserError):  # It is reported where it is read.
        if not is_coco(classes):
            listed = read_classes(classes)
            return listed.without_ignore() != listed
    return False

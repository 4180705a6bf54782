"""Where a run's data is now, when that is not where its checkpoints say."""

import copy
import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from mmuda.datasets.configs import dataset_configs, scoring_loader
from mmuda.files import StrPath, write_json
from mmuda.utils.errors import UserError

PLACES = "data.json"  # in a work folder, with a list of paths under each option's name
Paths = StrPath | Sequence[StrPath] | None
Places = Mapping[str, Sequence[str]]

OWN_FOLDERS = ("MaskFolders", "ClassFolders", "ListedImages")


def as_paths(given: Paths) -> tuple[Path, ...]:
    """The absolute paths of an option that may be repeated."""
    paths = [given] if isinstance(given, str | PathLike) else given or ()
    return tuple(Path(path).expanduser().resolve() for path in paths if path)


def places_of(**options: Paths) -> dict[str, list[str]]:
    return {
        name: [*map(str, paths)] for name, given in options.items() if (paths := as_paths(given))
    }


def read_places(work_dir: Path) -> dict[str, list[str]]:
    try:
        return json.loads((work_dir / PLACES).read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise UserError(f"{work_dir / PLACES} is damaged: {error}. Delete it.") from error


def record_places(work_dir: Path, places: Places) -> None:
    write_json(work_dir / PLACES, read_places(work_dir) | dict(places))


def located(images: Path, masks: Path | None, task: str) -> dict[str, Any]:
    """The keys of a data set's config that say where it is."""
    if task == "segmentation":
        place = dict(type="MaskFolders", images=str(images), masks=masks and str(masks))
    else:
        place = dict(
            type="ListedImages" if images.is_file() else "ClassFolders", domain=images.name
        )
    return {**place, "data_root": str(images.parent)}


def with_places(config: Mapping[str, Any], places: Places) -> dict[str, Any]:
    """A copy of a run's config that reads its data from `places`."""
    config = copy.deepcopy(dict(config))
    if not places:
        return config
    streams = config["train_dataloader"]
    sets = {role: list(dataset_configs(streams.get(role))) for role in ("source", "target")}
    if not all(dataset["type"] in OWN_FOLDERS for role in sets for dataset in sets[role]):
        raise UserError("This run is of a benchmark. Say where its data is with --data-root.")
    first = (sets["source"] or sets["target"])[0]
    task = "segmentation" if first["type"] == "MaskFolders" else "classification"
    if "source_masks" in places and first.get("classes_from") == first.get("masks"):
        places = {"classes": places["source_masks"], **places}  # A COCO file gave the classes.
    for role, datasets in sets.items():
        for option in ("source", "source_masks") if role == "source" else ("target",):
            if len(places.get(option, datasets)) != len(datasets):
                flag = f"--{option.replace('_', '-')}"
                raise UserError(f"The run has {len(datasets)} of {flag}. Give each, in its order.")
        for index, dataset in enumerate(datasets):
            _move(dataset, places, role, index, task)
    for index, dataset in enumerate(dataset_configs(streams.get("taught"))):
        _move(dataset, places, "target", index, task)
    if labelled := list(dataset_configs(streams.get("labelled_target"))):
        _move_labels(labelled, places, task)
    if "val" in places:
        _use_val(config, first, sets["target"][0], places, task)
    for key in ("val_dataloader", "test_dataloader"):
        for dataset in dataset_configs(config.get(key)):
            _move(dataset, places, "val", 0, task)
    return config


def label_places(config: Mapping[str, Any]) -> list[Path]:
    """The folders and files that hold the labels of a run's labelled target images."""
    datasets = dataset_configs(config["train_dataloader"].get("labelled_target"))
    return [
        Path(place)
        for dataset in datasets
        for place in dataset.get("masks") or [Path(dataset["data_root"], dataset["domain"])]
    ]


def _move_labels(datasets: Sequence[dict[str, Any]], places: Places, task: str) -> None:
    if task == "classification" and len(places.get("target_labels", datasets)) != len(datasets):
        raise UserError(f"The run has {len(datasets)} of --target-labels. Give each, in its order.")
    for index, dataset in enumerate(datasets):
        if task == "segmentation":
            keys = {"images": "target", "masks": "target_masks"}
            dataset.update(
                {key: list(places[name]) for key, name in keys.items() if name in places}
            )
            dataset["classes_from"] = places.get("classes", [dataset["classes_from"]])[0]
            continue
        if "target_labels" in places:
            dataset.update(located(Path(places["target_labels"][index]), None, task))
        if "also_in" in dataset:
            dataset["also_in"] = list(places.get("target", dataset["also_in"]))


def _move(dataset: dict[str, Any], places: Places, role: str, index: int, task: str) -> None:
    if role != "target" and f"{role}_masks" in places:
        dataset["masks"] = places[f"{role}_masks"][index]
    if role in places:
        dataset.update(located(Path(places[role][index]), dataset.get("masks"), task))
    if "classes" in places and dataset["type"] != "ClassFolders":
        dataset["classes_from" if task == "segmentation" else "classes_file"] = places["classes"][0]


def _use_val(config: dict[str, Any], source: dict, target: dict, places: Places, task: str) -> None:
    """Labels are read by the rules of `source`, and images by those of `target`."""
    if task == "segmentation" and "val_masks" not in places:
        raise UserError("Give --val and --val-masks together.")
    stored: dict[str, Any] = next(dataset_configs(config.get("test_dataloader")), {})
    dataset = {key: value for key, value in source.items() if key not in ("regions", "scaling")}
    if not Path(places["val"][0]).is_file():
        dataset.pop("classes_file", None)
    dataset["pipeline"] = stored.get("pipeline") or config["test_pipeline"]
    if "scaling" in target:
        dataset["scaling"] = target["scaling"]
    for key in ("val", "test"):
        config[f"{key}_dataloader"] = scoring_loader(copy.deepcopy(dataset), task)

"""Reading what versions 0.1 and 0.2 stored. No new run writes any of it."""

import copy
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform

from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.geometry import Resize
from mmuda.files import ALL_IMAGE_ENDINGS, list_images
from mmuda.registry import TRANSFORMS
from mmuda.runs.results import read_results

_STATE = ("round", "untouched", "zoom_search")  # keys of a config that the plan now has
_TTA_ZOOMS = (0.75, 1, 1.25)


@TRANSFORMS.register_module()
class RandomZoom(BaseTransform):
    """Resize to `size` times a random factor, and turn half of the images by quarter turns.

    Args:
        size: a height and width.
        octaves: the factor's base-2 logarithm is uniform within this of 0.
        least: the shorter side gets at least so many pixels.
    """

    def __init__(self, size: tuple[int, int], octaves: float, least: int) -> None:
        self.size, self.octaves, self.least = size, octaves, least

    def transform(self, results: dict) -> dict:
        zoom = max(2 ** random.uniform(-self.octaves, self.octaves), self.least / min(self.size))
        scale = (round(zoom * self.size[1]), round(zoom * self.size[0]))
        results = Resize(scale, interpolation="bicubic", backend="pillow")(results)
        turns = random.choice([0, 0, 0, 1, 2, 3])
        for key in ("img", *results.get("seg_fields", ())):
            results[key] = np.ascontiguousarray(np.rot90(results[key], turns))
        return results | {"img_shape": results["img"].shape[:2]}


def plan_of(folder: Path, config: Mapping[str, Any], method: str) -> dict[str, Any]:
    """What `plan.json` says today, for a run that kept it in its config and that config's name."""
    saved = min((file.stem for file in folder.glob("*_*.py")), default=None)
    name = read_results(folder).get("config") or saved or f"{method}_resumed"
    if not name.startswith(f"{method}_"):  # The default is stored as the method that it stands for.
        method = name.partition("_")[0]
    number, start = 1, config.get("untouched")
    has_baseline = bool(start) if "untouched" in config else method != "source_only"
    if "round" in config:
        number, start = config["round"]["number"], config["round"]["baseline_from"]
        has_baseline = has_baseline and bool(start)
    size = (config.get("zoom_search") or {}).get("size")  # The baseline kept the planned one.
    baseline = dict(is_untouched="untouched" in config, start=start, size=size)
    return dict(
        method=method,
        backbone=name.removeprefix(f"{method}_"),
        select="last",
        round=number,
        baseline=baseline if has_baseline else None,
        reasons={},
    )


def without_state(config: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a config for another run to inherit."""
    return copy.deepcopy({key: value for key, value in config.items() if key not in _STATE})


def with_target_size(config: Mapping[str, Any], size: Sequence[int]) -> dict[str, Any]:
    """A copy of a config whose zoom was searched for, with the target at this height and width."""
    changed = copy.deepcopy(dict(config))
    loaders = [changed["train_dataloader"].get(role) for role in ("target", "labelled_target")]
    loaders += [changed.get("val_dataloader"), changed.get("test_dataloader")]
    pipelines = [dataset["pipeline"] for loader in loaders for dataset in dataset_configs(loader)]
    for step in (step for steps in (*pipelines, changed["test_pipeline"]) for step in steps):
        if step["type"] == "RandomZoom":
            step["size"] = tuple(size)
        elif step["type"] == "Resize":
            step["scale"] = tuple(size[::-1])
    for step, zoom in zip(changed["tta_pipeline"][1]["transforms"][0], _TTA_ZOOMS, strict=True):
        step["scale"] = tuple(round(zoom * side) for side in size[::-1])
    return changed


def agreement_of_zooms(config: Mapping[str, Any]) -> float:
    """What a zoom search found before self-training, which steadies wrong masks too; or else 1."""
    if config["train_dataloader"].get("labelled_target"):
        return 1.0
    return max((config.get("zoom_search") or {}).get("agreement", 1.0), 0.0)


def labelled_digests(config: Mapping[str, Any]) -> set[str]:
    """Of the stored values of the labelled target images that trained a run with no record."""
    return set(config.get("labelled_digests") or ())


def options_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """As a record would have them, as far as the config shows them."""
    loaders = config["train_dataloader"]
    target = next(dataset_configs(loaders["target"]))
    options = {name: target.get(name) for name in ("mask_pattern", "mask_threshold")}
    options["ignore"] = sorted(target.get("ignore", ()))
    if scaling := target.get("scaling"):
        options["nodata"] = scaling["nodata"]
        if all(own["scaling"]["bands"] == scaling["bands"] for own in dataset_configs(loaders)):
            options["bands"] = list(scaling["bands"])
        if {*scaling["low"], *scaling["high"]} == {0, 255}:
            options["value_range"] = [0, 255]
    return options


def changes_by_profile(
    then: Mapping[str, Any] | None, now: Mapping[str, Any], moves: Iterable[tuple[Path, Path]]
) -> Iterator[str]:
    """A run with no record has at most a digest of a role's images, and its classes' shares."""
    if not then:
        for old, new in moves:
            names = [list_images(folder, ALL_IMAGE_ENDINGS) for folder in (old, new)]
            if old.is_dir() and names[0] != names[1]:
                yield f"The files in {new} have other names than those in {old}."
    elif then["digest"] != now["digest"]:
        yield f"It had {then['images']} images, and the {now['images']} now are not the same."
    elif any(then.get(key) != now.get(key) for key in ("class_percent", "thickness")):
        yield "Some labels have changed."

"""The plan of a small network that learns a run's predictions."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.varying import ZOOMS
from mmuda.planner.plan import Plan, Stream, Views, stop_inverting
from mmuda.planner.recipes import RECIPES, Recipe
from mmuda.planner.rules import use_bands, use_classes
from mmuda.runs.input_spec import InputSpec
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError, some

TEACHER = "teacher"  # In a student's config: the checkpoint that taught it.
DIGEST = "teacher_digest"  # There too, since a path may come to hold another teacher.
_MOBILENET = {
    "model.pretrained": "timm/mobilenetv3_small_100.lamb_in1k",
    "optim_wrapper.parts.backbone.paramwise_cfg.custom_keys": {"net.": dict(lr_mult=0.3)},
}
_UNET, _CLASSIFIER = RECIPES["segmentation"]["unet-r18"], RECIPES["classification"]["r18"]
_TIMM = dict(_delete_=True, model_name="mobilenetv3_small_100")
# The first of each task is its default.
STUDENTS: dict[str, dict[str, Recipe]] = {
    "segmentation": {
        "r18": _UNET,
        "mobilenetv3": replace(
            _UNET,
            changes={**_UNET.changes, **_MOBILENET}
            | {
                "model.backbone": _TIMM | dict(type="TimmMaps", out_indices=(1, 2, 3, 4)),
                "model.neck": dict(in_channels=[3, 16, 24, 48, 576], channels=[16, 24, 32, 48, 48]),
            },
        ),
    },
    "classification": {
        "mobilenetv3": replace(
            _CLASSIFIER,
            changes=_MOBILENET | {"model.backbone": _TIMM | dict(type="TimmBackbone")},
        ),
        "r18": _CLASSIFIER,
    },
}
_ITERATIONS = {"segmentation": 600, "classification": 400}
_SMALL_CROP, _WIDE_CROP = 128, 256
_SIDE_STEP = 16


def student_plan(teacher: Trained, digest: str, backbone: str | None, labels: Path) -> Plan:
    """It reads the teacher's data. `labels` is the folder for the teacher's predictions."""
    task, streams = teacher.task, teacher.stored("train_dataloader").to_dict()
    backbone = backbone or next(iter(STUDENTS[task]))
    if backbone not in STUDENTS[task]:
        raise UserError(f"For {task}, --backbone is {some(STUDENTS[task])}, not {backbone!r}.")
    recipe = STUDENTS[task][backbone]
    settings = recipe.settings()
    model, spec = settings["model"], teacher.input_spec
    use_classes(model, teacher.classes, teacher.label_table)
    use_bands(model, max(len(spec.mean), 3), None)
    stage = settings["train_cfg"]["stage1"] | dict(iters=_ITERATIONS[task], labelled_weight=0.5)
    stage |= dict(
        method=stage["method"] | dict(type="Distil"), schedule=dict(type="Poly", warmup=0.05)
    )
    settings["train_cfg"] = dict(type="StagedLoop", stage1=stage)

    # The source does not train. `judge` reads new labels by its rules.
    loaders = {role: streams.get(role) for role in ("source", "target", "labelled_target")}
    loaders["val"] = teacher.stored("val_dataloader")
    data = {role: _stream(loader, teacher) for role, loader in loaders.items() if loader}
    if "target" not in data:
        raise UserError(f"The config of {teacher.path} has no target for it to label.")
    views, spec = _geometry(task, recipe, spec, _zoomed_crop(streams))
    mean, std = (tuple(model["data_preprocessor"][name]) for name in ("mean", "std"))
    spec = replace(spec, mean=mean, std=std)
    plan = Plan(task, "distilled", backbone, teacher.classes, spec, views, data, **settings)
    extras = {TEACHER: str(teacher.path.resolve()), DIGEST: digest}
    extras["data_root"] = teacher.stored("data_root") or "data"
    reasons = {"teacher": f"It learns what {extras[TEACHER]} predicts on the target."}
    return replace(plan, taught=str(labels), extras=extras, reasons=reasons)


def _stream(loader: Mapping[str, Any], teacher: Trained) -> Stream:
    """The student learns the target as it looks, even if the teacher inverts it."""
    datasets = [copy.deepcopy(dict(dataset)) for dataset in dataset_configs(loader)]
    stop_inverting(datasets)
    for dataset in datasets:
        if teacher.task == "classification" or dataset["type"] == "MaskFolders":
            dataset["classes"] = list(teacher.classes)
    return Stream(datasets)


def _zoomed_crop(streams: Mapping[str, Any]) -> int | None:
    """The side of the teacher's training crops, if it zoomed them."""
    steps = next(dataset_configs(streams["target"]))["pipeline"]
    sides = (max(step["crop_size"]) for step in steps if "crop_size" in step)
    return next(sides, None) if any(step["type"] in ZOOMS for step in steps) else None


def _geometry(
    task: str, recipe: Recipe, spec: InputSpec, crop: int | None
) -> tuple[Views, InputSpec]:
    """The teacher's size, but never enlarged: a U-Net needs no more pixels than the image has."""
    if task == "classification":
        side = min(spec.crop or min(spec.size or spec.limits or recipe.size), 224)
        views = Views((side, side), crop=(side, side), crop_area=recipe.crop_area)
        return views, replace(spec, size=(side, side), limits=None, crop=None, mode="bilinear")
    zoom = 1.0
    if spec.size and spec.image_sides:
        frame = spec.scaling and spec.scaling.frame  # With pixel sizes, `size` is that of this.
        own = math.sqrt(math.prod(frame)) if frame else spec.image_sides[1]
        zoom = min(own / math.sqrt(math.prod(spec.size)), 1)
        height, width = (max(round(zoom * s / _SIDE_STEP), 2) * _SIDE_STEP for s in spec.size)
        spec = replace(spec, size=(height, width), mode="bilinear")
    side = _WIDE_CROP if spec.resizes else _SMALL_CROP
    if crop:  # It sees as much of an image as its teacher did.
        side = max(round(zoom * crop / _SIDE_STEP) * _SIDE_STEP, _SMALL_CROP)
    return Views(spec.size, crop=(side, side)), spec

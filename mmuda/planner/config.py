"""The only code that turns a plan into pipelines and a config."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine import Config

from mmuda.datasets.configs import dataset_configs, scoring_loader
from mmuda.engine.config import configs_folder, load_config
from mmuda.planner.plan import Plan, Stream
from mmuda.runs.input_spec import InputSpec

_LOAD = dict(type="LoadImage")
_FLIP: dict[str, Any] = dict(type="RandomFlip", prob=0.5)
_META = ("img_path", "seg_map_path", "page", "ori_shape", "img_shape", "flip", "flip_direction")
_TEN_CROP_FRACTION = 0.875
_TTA_ZOOMS = (0.75, 1, 1.25)


def build_config(plan: Plan) -> Config:
    settings = load_config(configs_folder() / "_base_" / "default_runtime.py").to_dict()
    segments, spec = plan.task == "segmentation", plan.input_spec
    model = copy.deepcopy(dict(plan.model))
    if segments:
        model["test_cfg"] = spec.windows.as_test_cfg() if spec.windows else dict(mode="whole")
    if plan.views.pad:
        model["data_preprocessor"].update(size=plan.views.crop, size_divisor=None)
    loaders: dict[str, Any] = {"num_workers": plan.workers}
    for role in [role for role in ("source", "target") if role in plan.streams]:
        stream = plan.streams[role]
        dataset = _dataset(stream, _training_pipeline(plan, labelled=role == "source"))
        loaders[role] = dict(dataset=dataset, sampler=dict(type=stream.sampler))
    if "source" in loaders:
        loaders["source"]["hold_out"] = plan.streams["source"].hold_out
    if plan.keeps_untouched or "source" not in loaders:
        loaders["classes"] = list(plan.classes)
    testing = _test_pipeline(plan)
    for kind in ("val", "test"):
        val = plan.streams.get("val")
        settings[f"{kind}_dataloader"] = val and scoring_loader(_dataset(val, testing), plan.task)
        settings[f"{kind}_evaluator"] = dict(type="MeanIoU" if segments else "ClassAccuracy")
    settings["default_hooks"]["logger"]["interval"] = 20
    settings |= dict(
        model=model,
        optim_wrapper=plan.optim_wrapper,
        train_cfg=plan.train_cfg,
        train_dataloader=loaders,
        test_pipeline=testing,
        tta_pipeline=_tta_pipeline(plan),
        image_sides=spec.image_sides,
        **plan.starting,
    )
    if labelled := plan.streams.get("labelled_target"):
        add_labelled_target(settings, labelled.datasets, plan.classes)
    return named_config(settings, plan.name)


def add_labelled_target(
    settings: dict[str, Any], datasets: Sequence[Mapping[str, Any]], classes: Sequence[str]
) -> None:
    """Give a config that stream. Its images are prepared as the target's are."""
    loaders = settings["train_dataloader"]
    target = next(dataset_configs(loaders["target"]))
    load, *steps, pack = target["pipeline"]
    if pack["type"] == "PackImage":
        pipeline = [load, *steps, dict(type="LoadLabel"), pack]
    else:
        varied = [dict(type="VaryIntensity")] * bool(loaders.get("views"))
        pipeline = [load, dict(type="LoadMask"), *steps, *varied, pack]
    alike = {"classes": list(classes), "scaling": target.get("scaling")}
    alike |= {"regions": target["regions"]} if "regions" in target else {}
    stream = Stream([copy.deepcopy({**dataset, **alike}) for dataset in datasets])
    # Most regions of a partly labelled scene have no label.
    sampler = "ClassBalancedSampler" if "regions" in target else stream.sampler
    loaders["labelled_target"] = dict(
        dataset=_dataset(stream, pipeline), sampler=dict(type=sampler)
    )


def with_target_size(settings: Mapping[str, Any], size: Sequence[int]) -> dict[str, Any]:
    """A copy of a config with fixed views, whose target is resized to this height and width."""
    changed = copy.deepcopy(dict(settings))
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


def named_config(settings: Mapping[str, Any], name: str) -> Config:
    """Its run saves it as `<name>.py`."""
    return Config(copy.deepcopy(dict(settings)), cfg_text=f"# {name}", filename=f"{name}.py")


def _dataset(stream: Stream, pipeline: Sequence[dict]) -> dict[str, Any]:
    parts = [{**dataset, "pipeline": copy.deepcopy(pipeline)} for dataset in stream.datasets]
    if len(parts) == 1:
        return parts[0]
    return dict(type="ConcatDataset", datasets=parts, ignore_keys=["mask_values"])


def _training_pipeline(plan: Plan, labelled: bool) -> list[dict]:
    views, spec = plan.views, plan.input_spec
    steps = _resizing(spec, views.size)
    if plan.task == "classification":
        if views.crop:
            steps.append(dict(type="RandomResizedCrop", size=views.crop[0], area=views.crop_area))
        label = [dict(type="LoadLabel")] * labelled
        return [_LOAD, *steps, _FLIP, *label, dict(type="PackImage")]
    if views.source_size:
        size, octaves = (views.source_size, 0.77) if labelled else (views.size, 0.38)
        steps = [dict(type="ZoomedCrop", size=size, crop_size=views.crop, octaves=octaves)]
    elif views.crop:
        steps.append(dict(type="CropNearClass", crop_size=views.crop))
    mask = [dict(type="LoadMask")] * labelled
    return [_LOAD, *mask, *steps, _FLIP, dict(type="PackSegInputs")]


def _test_pipeline(plan: Plan) -> list[dict]:
    """Masks are loaded after resizing, so that they are scored at their own size."""
    spec = plan.input_spec
    last: list[dict]
    if plan.task == "classification":
        last = [dict(type="LoadLabel"), dict(type="PackImage", ten_crop=spec.crop)]
    else:
        last = [dict(type="LoadMask"), dict(type="PackSegInputs", meta_keys=_META)]
    return [_LOAD, *_resizing(spec), *last]


def _tta_pipeline(plan: Plan) -> list[dict]:
    """A classifier gets ten crops, and a segmentor both mirror images at up to three sizes."""
    spec, (*steps, label, pack) = plan.input_spec, _test_pipeline(plan)
    if plan.task == "classification":
        side = spec.crop or int(_TEN_CROP_FRACTION * min(spec.size or ()))
        return [*steps, label, pack | {"ten_crop": side}]
    sizes = [step for zoom in _TTA_ZOOMS for step in _resizing(spec, zoom=zoom)]
    flips = [_FLIP | {"prob": 0.0}, _FLIP | {"prob": 1.0}]
    options = [own for own in (sizes, flips, [label], [pack]) if own]
    return [_LOAD, dict(type="TestTimeAug", transforms=options)]


def _resizing(spec: InputSpec, size: tuple[int, int] | None = None, zoom: float = 1) -> list[dict]:
    """The step that resizes as `spec` says, or to `size` with its filter; or no step."""
    if not (shape := size or spec.size or spec.limits):
        return []
    step = dict(
        type="Resize",
        scale=(round(zoom * shape[1]), round(zoom * shape[0])),
        interpolation=spec.mode,
        backend="pillow" if spec.antialias else "cv2",
    )
    return [step | {"keep_ratio": True} if spec.limits else step]

"""The only code that turns a plan into pipelines and a config."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine import Config

from mmuda.datasets.configs import STREAMS, dataset_configs, scoring_loader
from mmuda.engine.config import configs_folder, load_config
from mmuda.engine.options import resolve_config
from mmuda.planner.plan import Plan, Stream, training_parts
from mmuda.runs.input_spec import InputSpec
from mmuda.utils.label_table import LabelTable

_LOAD = dict(type="LoadImage")
_FLIP: dict[str, Any] = dict(type="RandomFlip", prob=0.5)
_META = ("img_path", "seg_map_path", "page", "ori_shape", "img_shape", "flip", "flip_direction")
_TEN_CROP_FRACTION = 0.875
_TTA_ZOOMS = (0.75, 1, 1.25)


def build_config(plan: Plan) -> Config:
    """The config as it will be run. Its run saves it as `<the plan's name>.py`."""
    settings = copy.deepcopy(dict(plan.inherited or _new_settings(plan)))
    settings |= training_parts(vars(plan)) | dict(plan.extras, resume=False, progress_bars=True)
    settings["default_hooks"]["checkpoint"]["snapshots"] = plan.snapshots
    if not plan.inherited:
        _fit_to_views(settings["model"], plan)
    if plan.streams:
        settings |= _loaders(plan, settings)
    cfg = Config(settings, cfg_text=f"# {plan.name}", filename=f"{plan.name}.py")
    return resolve_config(cfg, **plan.options)


def _new_settings(plan: Plan) -> dict[str, Any]:
    """Those that a plan may inherit instead. Its data sets have only their pipelines."""
    settings = load_config(configs_folder() / "_base_" / "default_runtime.py").to_dict()
    settings["default_hooks"]["logger"]["interval"] = 20
    loaders: dict[str, Any] = {"num_workers": plan.workers}
    for role in [role for role in ("source", "target") if role in plan.streams]:
        dataset = dict(type=None, pipeline=_training_pipeline(plan, labelled=role == "source"))
        loaders[role] = dict(dataset=dataset, sampler=dict(type=plan.streams[role].sampler))
    if "source" in loaders:
        loaders["source"]["hold_out"] = plan.streams["source"].hold_out
    metric = "MeanIoU" if plan.task == "segmentation" else "ClassAccuracy"
    return settings | dict(
        train_dataloader=loaders,
        val_evaluator=dict(type=metric),
        test_evaluator=dict(type=metric),
        test_pipeline=_test_pipeline(plan),
        tta_pipeline=_tta_pipeline(plan),
        image_sides=plan.input_spec.image_sides,
    )


def _fit_to_views(model: dict[str, Any], plan: Plan) -> None:
    if plan.task == "segmentation":
        windows = plan.input_spec.windows
        model["test_cfg"] = windows.as_test_cfg() if windows else dict(mode="whole")
    if plan.views.pad:
        model["data_preprocessor"].update(size=plan.views.crop, size_divisor=None)


def _loaders(plan: Plan, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The loaders of `settings`, reading the plan's streams."""
    given, streams = settings["train_dataloader"], plan.streams
    loaders = {key: value for key, value in given.items() if key not in STREAMS}
    loaders["classes"] = list(plan.classes)
    for role in [role for role in ("source", "target") if role in streams]:
        pipeline = next(dataset_configs(given[role]))["pipeline"]
        loaders[role] = given[role] | dict(dataset=_dataset(streams[role], pipeline))
    target = next(dataset_configs(loaders["target"]))
    if plan.taught:
        load, *steps = target["pipeline"]
        pipeline = [load, dict(type="LoadTaught", folder=plan.taught), *steps]
        loaders["taught"] = loaders["target"] | dict(dataset=_dataset(streams["target"], pipeline))
    if labelled := streams.get("labelled_target"):
        loaders["labelled_target"] = _labelled_loader(
            labelled, target, bool(given.get("views")), _load_mask(plan)
        )
    val, testing = streams.get("val"), settings["test_pipeline"]
    return {"train_dataloader": loaders} | {
        f"{kind}_dataloader": val and scoring_loader(_dataset(val, testing), plan.task)
        for kind in ("val", "test")
    }


def _labelled_loader(
    stream: Stream, target: Mapping[str, Any], has_views: bool, load_mask: dict
) -> dict[str, Any]:
    """Its images are prepared as the target's are."""
    load, *steps, pack = target["pipeline"]
    if pack["type"] == "PackImage":
        pipeline = [load, *steps, dict(type="LoadLabel"), pack]
    else:
        varied = [dict(type="VaryIntensity")] if has_views else []
        pipeline = [load, load_mask, *steps, *varied, pack]
    # Most regions of a partly labelled scene have no label.
    sampler = "ClassBalancedSampler" if "regions" in target else stream.sampler
    return dict(dataset=_dataset(stream, pipeline), sampler=dict(type=sampler))


def _dataset(stream: Stream, pipeline: Sequence[dict]) -> dict[str, Any]:
    parts = [copy.deepcopy({**dataset, "pipeline": pipeline}) for dataset in stream.datasets]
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
    mask = [_load_mask(plan)] * labelled
    return [_LOAD, *mask, *steps, _FLIP, dict(type="PackSegInputs")]


def _load_mask(plan: Plan) -> dict[str, Any]:
    """The step that loads what training learns."""
    table = LabelTable.of(plan.model)
    return dict(type="LoadShapes", label_table=table.to_dict()) if table else dict(type="LoadMask")


def _test_pipeline(plan: Plan) -> list[dict]:
    """Masks are loaded after resizing, so that they are scored at their own size."""
    spec = plan.input_spec
    last: list[dict]
    if plan.task == "classification":
        last = [dict(type="LoadLabel"), dict(type="PackImage", ten_crop=spec.crop)]
    elif (table := LabelTable.of(plan.model)) and table.overlaps:
        pack = dict(type="PackSegInputs", meta_keys=(*_META, "gt_layers"))
        last = [dict(type="LoadLayers", classes=table.classes), pack]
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

"""From a data profile to a plan. It reads no image, and no rule knows a data set."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import joblib
import torch
from mmengine import Config

from mmuda.datasets.scenes import regions_of
from mmuda.engine.config import require_count, rescale_iters, stage_configs
from mmuda.methods.source_only import supervised_arguments
from mmuda.planner import geometry
from mmuda.planner.data.inputs import Inputs
from mmuda.planner.data.profile import DataProfile
from mmuda.planner.data.reading import Reading
from mmuda.planner.geometry import Geometry
from mmuda.planner.own_model.mmseg_start import StartingModel
from mmuda.planner.plan import Baseline, Plan, Stream, Views, last_stage, training_parts
from mmuda.planner.recipes import (
    FINE_TUNING,
    RECIPES,
    SOURCE_FREE,
    Recipe,
    method_settings,
)
from mmuda.registry import METHODS
from mmuda.runs.input_spec import InputSpec
from mmuda.utils.devices import get_device
from mmuda.utils.errors import UserError, counted, some
from mmuda.utils.label_table import LabelTable

_HELD_OUT = {"segmentation": 16, "classification": 500}  # and at most a twentieth of the source
_OF_THE_DEFAULT = ("default", "source_only")
_LABELLED_WEIGHT = 4  # Where the domains are labelled differently, the target's way should win.
_MOST_WORKERS = 4
_SMALL_GPU = 20 * 2**30
_FINE_TUNING_RATE = 2e-5  # for a network that is trained already


@dataclass(frozen=True)
class Hardware:
    device: str = "cpu"
    memory: int = 0  # a CUDA device's, in bytes
    has_bfloat16: bool = False  # whether a CPU has instructions for it
    cores: int = 1

    @classmethod
    def here(cls) -> Self:
        device = get_device()
        memory = torch.cuda.get_device_properties().total_memory if device == "cuda" else 0
        has_bfloat16 = device == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return cls(device, memory, has_bfloat16, joblib.cpu_count())

    @property
    def workers(self) -> int:
        """For each domain's loader. On a CPU they would only take cores from the network."""
        return min((self.cores - 1) // 2, _MOST_WORKERS) if self.device == "cuda" else 0


@dataclass(frozen=True)
class Choices:
    """The user's overrides. Sizes are a height and width."""

    method: str = "default"
    backbone: str | None = None
    size: tuple[int, int] | None = None
    tile: tuple[int, int] | None = None
    iters: int | None = None
    batch_size: int | None = None
    start: StartingModel | None = None
    reading: Reading = field(default_factory=Reading)


def make_plan(profile: DataProfile, inputs: Inputs, hardware: Hardware, choices: Choices) -> Plan:
    reasons: dict[str, str] = {}
    if has_only_labels := not (inputs.source or choices.start):
        domains = {"source": profile.domains["labelled_target"], **profile.domains}
        profile = replace(profile, domains=domains)
    backbone, why_tiles, reasons["network"] = _pick_backbone(profile, hardware, choices)
    recipe, start = RECIPES[profile.task][backbone], choices.start
    recipe = recipe.for_classes(len(profile.classes)).for_gpu(hardware.memory)
    if keeps_untouched := bool(start and is_fine_tuned(start, inputs)):
        recipe = FINE_TUNING[profile.task]
    if start and not inputs.source:
        recipe = _without_source(recipe, profile.task, choices.method)
    settings = recipe.settings()
    if start:
        backbone, settings["model"] = start.name, copy.deepcopy(dict(start.model))
        settings["train_cfg"]["stage1"]["iters"] = 0
    if start and not keeps_untouched:
        settings["optim_wrapper"]["optimizer"]["lr"] = _FINE_TUNING_RATE
    model, segments = settings["model"], profile.task == "segmentation"
    use_classes(model, profile.classes, choices.reading.table)
    reasons |= choices.reading.reasons
    use_bands(model, profile.channels, start)
    needs, reasons["method"] = _use_method(settings, profile.task, recipe, choices)

    if scale := geometry.why_one_scale(profile):
        reasons["scale"] = scale
    views, testing, reasons["size"] = _pick_geometry(profile, recipe, choices, why_tiles)
    views = replace(views, pad="equal_crops" in needs and views.size is None)
    spec = _input_spec(profile, model["data_preprocessor"], testing)
    reasons["values"] = _why_scaled(profile)
    streams, samples = _streams(profile, inputs, recipe, views)
    reasons["schedule"] = _fit_schedule(settings["train_cfg"], samples, choices)
    if has_only_labels:
        reasons["labels"] = _use_labels_as_source(settings["train_cfg"], profile)
    elif labelled := profile.domains.get("labelled_target"):
        reasons["labels"] = use_labels(settings["train_cfg"], profile.task, len(labelled.sizes))
    if hardware.device == "cuda":
        reasons["precision"] = _use_gpu(settings["train_cfg"], recipe.is_large, hardware)
    elif hardware.has_bfloat16 and model.get("backbone", {}).get("cache_mb") and segments:
        settings["train_cfg"]["amp"] = True
        reasons["precision"] = "It is bfloat16 in training, which this processor is quicker at."
    plan = Plan(
        profile.task,
        choices.method,
        backbone,
        profile.classes,
        spec,
        views,
        streams,
        workers=hardware.workers,
        extras=start.settings if start else {},
        reasons=reasons,
        baseline=Baseline(is_untouched=keeps_untouched),
        **settings,
    )
    return plan.source_only() if choices.method == "source_only" else plan


def plan_last_stage(plan: Plan, has_source: bool, choices: Choices) -> Plan:
    """A trained network's plan, with only the last stage of its recipe, at the run's batch size."""
    recipe = RECIPES[plan.task].get(plan.backbone) if plan.method != "distilled" else None
    settings = training_parts(vars(plan))
    if recipe:
        recipe = recipe.for_classes(len(plan.classes))
    else:
        recipe = FINE_TUNING[plan.task]
        settings["optim_wrapper"] = recipe.settings()["optim_wrapper"]
    if not has_source:
        recipe = _without_source(recipe, plan.task, choices.method)
    stages = stage_configs(recipe.settings()["train_cfg"])
    for stage in stages.values():
        stage["batch_size"] = last_stage(plan.train_cfg)["batch_size"]
    stages["stage1"]["iters"] = 0
    settings["train_cfg"] |= stages
    _, method = _use_method(settings, plan.task, recipe, choices)
    if settings["model"] != plan.model:
        raise UserError(f"--method {choices.method} needs another network. Choose another method.")
    schedule = _fit_schedule(settings["train_cfg"], 2**31, choices)
    reasons = {**plan.reasons, "method": method, "schedule": schedule}
    plan = replace(plan, method=choices.method, taught=None, reasons=reasons, **settings)
    return plan.source_only() if choices.method == "source_only" else plan


def is_fine_tuned(start: StartingModel, inputs: Inputs) -> bool:
    """If so, it is compared with itself. An mmseg model with its source gets a trained baseline."""
    return not (start.is_mmseg and inputs.source)


def _without_source(recipe: Recipe, task: str, method: str) -> Recipe:
    offered = SOURCE_FREE[task]
    if method not in ("default", *offered):
        raise UserError(f"With no --source, --method is {some(['default', *offered])}.")
    return replace(recipe, method=next(iter(offered.values())))


def _pick_backbone(
    profile: DataProfile, hardware: Hardware, choices: Choices
) -> tuple[str, str | None, str]:
    """The recipe's name, the reason for any tiles, and the reason for the name."""
    why_tiles = "--tile is given" if choices.tile else None
    if choices.start:
        return "r18", why_tiles, choices.start.description
    name, because = _usual_backbone(profile, hardware, choices.method)
    name = choices.backbone or name
    if profile.task == "segmentation" and not (choices.size or choices.tile):
        why_tiles = geometry.why_tiles(profile, RECIPES[profile.task][name].size)
    if choices.backbone:
        return name, why_tiles, f"It is {name}, as --backbone says."
    if why_tiles and profile.channels <= 3:
        return "unet-r18", why_tiles, "It is unet-r18, which is quick and precise on tiles."
    return name, why_tiles, f"It is {name}, since {because}."


def _usual_backbone(profile: DataProfile, hardware: Hardware, method: str) -> tuple[str, str]:
    """For images that are resized, and the reason for it."""
    segments, general = profile.task == "segmentation", "DINOv2's features hold across domains"
    if profile.channels > 3:
        because = f"a frozen backbone could not learn what the {profile.channels} bands mean"
        return "unet-r18" if segments else "r18", because
    if segments and method in _OF_THE_DEFAULT:
        because = "it joins DINOv2's features, which hold across domains, with fine edges"
        return "dinov2-s-native", because
    if segments:
        return "dinov2-s", general
    if hardware.device == "cuda":
        return "dinov2-b", f"{general} and the large recipe suits a CUDA device"
    return "dinov2-s", f"{general} and the small recipe suits this device"


def _pick_geometry(
    profile: DataProfile, recipe: Recipe, choices: Choices, why_tiles: str | None
) -> Geometry:
    if why_tiles:
        return geometry.tiled(recipe, choices.tile, why_tiles)
    if choices.start and not (choices.start.is_mmseg or choices.start.keeps_ratio):
        return geometry.own(profile, recipe, choices.start.size)
    if choices.start:
        return geometry.inherited(profile, recipe, choices.start, choices.size)
    return (geometry.zoomed if recipe.zooms else geometry.resized)(profile, recipe, choices.size)


def use_classes(model: dict[str, Any], classes: Sequence[str], table: LabelTable | None) -> None:
    (model.get("decode_head") or model)["num_classes"] = table.outputs if table else len(classes)
    if table:
        model["label_table"] = table.to_dict()


def use_bands(model: dict[str, Any], channels: int, start: StartingModel | None) -> None:
    preprocessor = model["data_preprocessor"]
    if channels == len(preprocessor["mean"]):
        return
    if start:
        raise UserError(
            f"--model takes {len(preprocessor['mean'])} bands, and the images give {channels}. "
            "Choose its bands with --bands."
        )
    for key in ("mean", "std"):
        preprocessor[key] = [preprocessor[key][band % 3] for band in range(channels)]
    model["backbone"]["in_channels"] = channels
    neck = model.get("neck", {})
    if neck.get("type") == "UNetNeck":
        neck["in_channels"][0] = channels
    elif neck:
        neck["bands"] = channels


def _use_method(
    settings: dict[str, Any], task: str, recipe: Recipe, choices: Choices
) -> tuple[frozenset[str], str]:
    """Put the method into the last stage, and give the network what the method needs."""
    stage, model, optimiser = (
        last_stage(settings["train_cfg"]),
        settings["model"],
        settings["optim_wrapper"],
    )
    method, reason = copy.deepcopy(dict(recipe.method)), "It is the network's default"
    if choices.method != "default":
        reason = f"It is {choices.method}, as --method says"
    if choices.method not in ("default", "source_only"):
        method, parts = method_settings(task, choices.method)
        optimiser["parts"] = optimiser.get("parts", {}) | parts
    if method["type"] == "Combined":
        method.setdefault("host", dict(type="SourceOnly"))
    # The recipe keeps its form of the source's loss. Its weight is the method's.
    supervised = supervised_arguments(stage["method"])
    supervised.pop("source_weight", None)
    method.get("host", method).update(supervised)
    stage.update(method=method, guard=dict(probe=recipe.guard_probe, allow_rescue=True))
    if choices.method == "default":
        addons = [addon["type"] for addon in method.get("addons", {}).values()]
        reason += f": {', '.join(addons) or method['type']}"

    needs = METHODS.build(copy.deepcopy(method)).needs
    if choices.start and not choices.start.is_mmseg:
        if needs - {"equal_crops"}:
            raise UserError(
                f"--method {choices.method} needs a second head or a bottleneck, which --model "
                "lacks. Choose another method."
            )
        return needs, f"{reason}."
    if "bn_bottleneck" in needs:
        model["bottleneck"] = dict(type="AFNBottleneck", out_channels=1000)
        reason += ". It needs a bottleneck with batch normalisation, which the baseline gets too"
    if (
        choices.start
        and "distinct_heads" not in needs
        and "DeepLabV2" not in model["decode_head"]["type"]
    ):
        model["decode_head"]["dropout_ratio"] = 0  # Then the two heads stay equal, and exportable.
    return needs, f"{reason}."


def _input_spec(
    profile: DataProfile, preprocessor: dict[str, Any], testing: dict[str, Any]
) -> InputSpec:
    target = profile.domains["target"]
    by_default = preprocessor["type"] == "ImageNormaliser"
    flips = preprocessor.get("bgr_to_rgb", by_default) or preprocessor.get("rgb_to_bgr")
    sides = [round(math.sqrt(math.prod(size))) for size in target.sizes]
    return InputSpec(
        mean=tuple(preprocessor["mean"]),
        std=tuple(preprocessor["std"]),
        is_bgr=not flips and profile.channels == 3,
        scaling=target.scalings[0],
        image_sides=(min(sides), max(sides)),
        **testing,
    )


def _why_scaled(profile: DataProfile) -> str:
    scalings = [scaling for domain in profile.domains.values() for scaling in domain.scalings]
    if all(scaling.is_plain for scaling in scalings):
        return "They are 8-bit pictures, and stay as they are."
    return "The values are scaled as listed above. The model keeps the target's rule."


def _streams(
    profile: DataProfile, inputs: Inputs, recipe: Recipe, views: Views
) -> tuple[dict[str, Stream], int]:
    """Each role's stream, and the number of samples in the source or, with none, the target."""
    streams = {}
    for role in inputs.roles:
        datasets = inputs.datasets(role)
        for dataset, scaling in zip(datasets, profile.domains[role].scalings, strict=True):
            dataset["scaling"] = scaling.to_dict()
            if views.regions and role != "val":
                dataset["regions"] = views.regions
            is_named = inputs.model_classes or role == "labelled_target"
            if len(datasets) > 1 or profile.task == "segmentation" or is_named:
                dataset["classes"] = list(profile.classes)
        streams[role] = Stream(datasets)
    sizes = profile.domains[inputs.roles[0]].sizes
    samples = sum(len([*regions_of(size, views.regions or size)]) for size in sizes)
    held = min(samples // 20, _HELD_OUT[profile.task])
    if inputs.source:
        streams["source"] = replace(streams["source"], sampler=recipe.sampler, hold_out=held)
    return (
        streams,
        samples if views.size and not views.source_size else 2**31,
    )  # Random crops give any number of samples.


def _fit_schedule(train_cfg: dict[str, Any], samples: int, choices: Choices) -> str:
    if choices.iters is not None:
        rescaled = Config(dict(train_cfg=train_cfg))
        rescale_iters(rescaled, choices.iters)
        train_cfg.update(rescaled.to_dict()["train_cfg"])
    if choices.batch_size is not None:
        require_count("--batch-size", choices.batch_size)
    stages = stage_configs(train_cfg).values()
    for stage in stages:
        stage["batch_size"] = choices.batch_size or min(stage["batch_size"], max(samples, 2))
    lengths = " + ".join(str(stage["iters"]) for stage in stages if stage["iters"])
    return f"It has {lengths} iterations of {last_stage(train_cfg)['batch_size']} images a domain."


def use_labels(train_cfg: Mapping[str, Any], task: str, images: int) -> str:
    """Let labelled target images join the last stage, and drop what would hold them back."""
    *earlier, last = stage_configs(train_cfg).values()
    for stage in earlier:  # The baseline shares these, and may prepare the target in another way.
        stage["uses_labelled_target"] = False
    last["guard"] = None  # It would undo predictions that the labels rightly overturn.
    for key in ("keeps_areas", "area_offsets"):
        (last["method"].get("teacher") or {}).pop(key, None)
    is_default = (
        last["method"].get("name") == "default" or last["method"]["type"] == "BalancedTeacher"
    )
    if task == "segmentation" and is_default:
        last.update(labelled_weight=_LABELLED_WEIGHT, lr_mult=train_cfg["stage1"].get("lr_mult", 1))
    count = counted(images, "labelled target image")
    return f"Each iteration of the last stage also learns from {count}."


def _use_labels_as_source(train_cfg: Mapping[str, Any], profile: DataProfile) -> str:
    last_stage(train_cfg)["guard"] = None  # It looks for harm that a shift of domain has done.
    labelled = profile.domains["labelled_target"]
    count = counted(len(labelled.sizes), "labelled image")
    reason = f"With no source, every stage learns from {count}."
    if absent := [name for name in profile.classes if not (labelled.shares or {}).get(name)]:
        reason += f" Warning: no label has {some(absent)}, so the model cannot learn that."
    return reason


def _use_gpu(train_cfg: dict[str, Any], is_large: bool, hardware: Hardware) -> str:
    train_cfg["amp"] = True
    if not is_large or hardware.memory >= _SMALL_GPU:
        return "It is mixed, which is quicker on a GPU."
    train_cfg["micro_batch_size"] = 2
    return "It is mixed, and two images pass at a time, since the GPU has under 20 GB."

"""Picking a network, a schedule and a method out of the shipped configs."""

import copy
import inspect
from typing import Any, NamedTuple

from mmengine import Config, ConfigDict
from mmengine.runner import Runner

from mmuda.engine.config import configs_folder, load_config, shipped_configs, stage_configs
from mmuda.errors import UserError, some
from mmuda.methods.source_only import supervised_arguments


class _Recipe(NamedTuple):
    config: str  # of the default method
    model: str | None = None  # a file of `_base_/models`, in place of the config's


_STREETS, _OFFICE = "camvid-day-to-dusk", "amazon-to-webcam"
_R18_STREETS = f"bcdm_r18_{_STREETS}_jitter"
_RECIPES = {
    "segmentation": {
        "dinov2-s": _Recipe(f"default_dinov2-s_{_STREETS}"),
        "dinov2-b": _Recipe("default_dinov2-b_gta5-to-cityscapes"),
        "r18": _Recipe(_R18_STREETS),
        "r50": _Recipe(_R18_STREETS, "deeplabv2_r50"),
        "r101": _Recipe(_R18_STREETS, "deeplabv2_r101"),
    },
    "classification": {
        "dinov2-s": _Recipe(f"default_dinov2-s_{_OFFICE}"),
        "dinov2-b": _Recipe(f"default_dinov2-b_{_OFFICE}"),
        "r18": _Recipe(f"bcdm_r18_{_OFFICE}"),
        "r50": _Recipe(f"bcdm_r18_{_OFFICE}", "r50_two-heads"),
    },
}
_SETTINGS = {*inspect.signature(Runner).parameters, "runner_type", "data_root"}
_GUARD_PROBE = {"segmentation": 32, "classification": 1024}


def methods_for(task: str) -> dict[str, str]:
    """Each method that has a ResNet-18 config for the task, and that config."""
    ending = f"_r18_{_STREETS if task == 'segmentation' else _OFFICE}"
    found = {name.removesuffix(ending): name for name in shipped_configs() if name.endswith(ending)}
    return {
        name: found[name] for name in sorted(found.keys() - {"oracle", "default", "source_only"})
    }


def recipe(task: str, backbone: str, method: str) -> Config:
    """A config whose data sets are still a benchmark's."""
    if backbone not in _RECIPES[task]:
        raise UserError(f"For {task}, --backbone is {some(_RECIPES[task])}, not {backbone!r}.")
    others = methods_for(task)
    if method not in (offered := ["default", "source_only", *others]):
        raise UserError(f"For {task}, --method is {some(offered, 99)}, not {method!r}.")
    name, model = _RECIPES[task][backbone]
    cfg = load_config(name)
    if model:
        cfg.model = load_config(configs_folder() / "_base_" / "models" / f"{model}.py").model
    if method in others:
        own = load_config(others[method])
        _drop_own_parts(cfg)
        _replace_method(_last_stage(cfg), _last_stage(own).method)
        parts = own.optim_wrapper.get("parts", {})
        extra = {part: parts[part] for part in parts.keys() - {"backbone", "heads"}}
        cfg.optim_wrapper.parts = {**cfg.optim_wrapper.parts, **extra}
    _last_stage(cfg).setdefault("guard", dict(probe=_GUARD_PROBE[task]))
    cfg = named(cfg, f"{method}_{backbone}")
    return baseline_of(cfg, f"source_only_{backbone}") if method == "source_only" else cfg


def baseline_of(cfg: Config, name: str) -> Config:
    """The same recipe, with the source's loss alone in its last stage."""
    baseline = named(cfg, name)
    stage = _last_stage(baseline)
    stage.method, stage.guard = dict(type="SourceOnly", **supervised_arguments(stage.method)), None
    _drop_own_parts(baseline)
    return baseline


def named(cfg: Config, name: str) -> Config:
    """A copy without the file's helper variables. Its run saves it as `<name>.py`."""
    kept = {*_SETTINGS, "test_pipeline", "compile", "custom_imports"}
    settings = {key: copy.deepcopy(value) for key, value in cfg.to_dict().items() if key in kept}
    return Config(settings, cfg_text=f"# {name}", filename=f"{name}.py")


def _replace_method(stage: Any, method: Any) -> None:
    """The recipe keeps its form of the source's loss; the weights of terms are the method's."""
    supervised = supervised_arguments(stage.method)
    if method.type == "Combined":
        method.setdefault("host", ConfigDict(type="SourceOnly"))
    kept = {key: supervised[key] for key in ("iou_weight", "coarse") if key in supervised}
    method.get("host", method).update(kept)
    stage.method = method


def _last_stage(cfg: Config) -> Any:
    return list(stage_configs(cfg.train_cfg).values())[-1]


def _drop_own_parts(cfg: Config) -> None:
    parts = cfg.optim_wrapper.get("parts", {})
    cfg.optim_wrapper.parts = {part: parts[part] for part in ("backbone", "heads") if part in parts}

"""`mmuda adapt`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda import assessing, engine
from mmuda.adapting.building import build_config, named_config, with_target_size
from mmuda.adapting.checking import check_inputs
from mmuda.adapting.estimating import estimate_minutes
from mmuda.adapting.inputs import Inputs, ReadingRules
from mmuda.adapting.judging import conclude, probes_of
from mmuda.adapting.looks import likeness_of_looks, with_best_look
from mmuda.adapting.plan import PLAN, Plan, without_adaptation
from mmuda.adapting.planner import Choices, Hardware, make_plan
from mmuda.adapting.profile import PROFILE
from mmuda.adapting.recipes import methods_for, require_offered
from mmuda.adapting.resuming import follow_data, stored_config
from mmuda.adapting.starting import read_starting_model
from mmuda.adapting.zooming import choose_zoom
from mmuda.assessing.selecting import SNAPSHOTS, require_score
from mmuda.datasets.configs import dataset_configs
from mmuda.devices import get_device, on_device
from mmuda.engine.config import LOADERS, config_name, stage_configs
from mmuda.engine.launch import require_one_process
from mmuda.engine.options import resolve_config
from mmuda.engine.tracking import require_tracker
from mmuda.engine.training import train_up_to_last_stage
from mmuda.errors import UserError
from mmuda.files import StrPath, write_json
from mmuda.models.feature_cache import sharing_features
from mmuda.reading.limits import ValueRange
from mmuda.storage.checkpoints import checkpoints_in, plain, read_checkpoint, write_checkpoint
from mmuda.storage.places import Paths
from mmuda.storage.results import BASELINE, holds_training_run
from mmuda.storage.slimming import slim_snapshots
from mmuda.storage.work_folder import locked, make_folder


def adapt(
    source: Paths,
    target: Paths,
    out: StrPath,
    *,
    source_masks: Paths = None,
    classes: StrPath | None = None,
    ignore: Sequence[int] = (),
    val: StrPath | None = None,
    val_masks: StrPath | None = None,
    bands: Sequence[int] | None = None,
    value_range: ValueRange | None = None,
    nodata: float | None = None,
    mask_pattern: str | None = None,
    mask_threshold: float | None = None,
    method: str = "default",
    backbone: str | None = None,
    size: tuple[int, int] | None = None,
    tile: tuple[int, int] | None = None,
    model: StrPath | None = None,
    checkpoint: StrPath | None = None,
    baseline: bool = True,
    select: str = "last",
    resume: bool = False,
    plan_only: bool = False,
    device: str | None = None,
    track: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    **train_options: Any,
) -> dict[str, Any]:
    """Check the data, plan a run for it, train, judge the result, and write a report.

    The arguments are the command's options. `value_range` is `--range`, sizes are a width and
    height, and `train_options` are those of `mmuda.train`.

    Args:
        source, source_masks, target: a path each, or a list of them.

    Returns:
        What is in `results.json` or, with `plan_only`, in `plan.json`.

    Raises:
        UserError: for a mistake in a file or an option.

    Example:
        >>> mmuda.adapt("day", "dusk", "run", source_masks="masks", classes="classes.txt")
    """
    require_one_process("adapt")
    require_score(select)
    if track:
        require_tracker(track)
    rules = ReadingRules(tuple(ignore), bands, value_range, nodata, mask_pattern, mask_threshold)
    places = dict(source_masks=source_masks, classes=classes, val=val, val_masks=val_masks)
    inputs, out = Inputs.of(rules, source=source, target=target, **places), Path(out)
    iters, batch_size = (train_options.get(name) for name in ("iters", "batch_size"))
    choices = Choices(
        method,
        backbone,
        size and (size[1], size[0]),
        tile and (tile[1], tile[0]),
        iters,
        batch_size,
    )
    _require_fitting(inputs.task, choices, model, checkpoint)
    is_started = any(map(holds_training_run, (out, out / BASELINE)))
    if is_started and (plan_only or not resume):
        cure = "Give another --out." if plan_only else "Add --resume, or give another --out."
        raise UserError(f"{out} already holds a run. {cure}")
    baseline = baseline and method != "source_only"
    options: dict[str, Any] = train_options | {"cfg_options": cfg_options}

    with on_device(device), sharing_features(keep=True):
        has_new_val = False
        if is_started:
            if model:
                engine.load_config(model)  # It imports the modules that the model needs.
            cfg = stored_config(out)
            _require_same_choices(out, cfg, choices)
            with locked(out, "--out"):
                has_new_val = follow_data(out, cfg, inputs)
            cfg = stored_config(out)
        else:
            start = (Path(model), Path(checkpoint)) if model and checkpoint else None
            plan, cfg = _planned(inputs, choices, start, out, select, baseline, options)
            if plan_only:
                return plan
        cfg.progress_bars = True
        if cfg.get("zoom_search") and not cfg.zoom_search.chosen:
            train_up_to_last_stage(resolve_config(cfg, **options), out, track)
            with locked(out, "--out"):
                choose_zoom(out)
            cfg, resume = stored_config(out), True
        engine.train(cfg, work_dir=out, resume=resume, track=track, **options)
        if baseline:
            _train_baseline(resolve_config(cfg, **options), out, track)
        with locked(out, "--out"):
            assessing.select(out, select)
            results = conclude(probes_of(out), rescore=has_new_val)
            slim_snapshots(out)
            for snapshot in checkpoints_in(out / BASELINE)[:-1]:
                snapshot.unlink()
    return results


def _require_fitting(
    task: str, choices: Choices, model: StrPath | None, checkpoint: StrPath | None
) -> None:
    require_offered(task, choices.backbone, choices.method)
    segments = task == "segmentation"
    if (model or checkpoint) and not (model and checkpoint and segments and not choices.backbone):
        raise UserError(
            "--model and --checkpoint go together, for segmentation, with no --backbone."
        )
    if choices.tile and (choices.size or not segments):
        raise UserError("--tile is for segmentation at native resolution, so it takes no --size.")
    for option, size in (("--size", choices.size), ("--tile", choices.tile)):
        if size and min(size) < 32:
            raise UserError(f"{option} needs 32 pixels a side or more, not {size[1]}x{size[0]}.")


def _require_same_choices(run: Path, cfg: Config, choices: Choices) -> None:
    """A resumed run is not planned again, so options that would change its plan are refused."""
    name = config_name(cfg)
    dataset = cfg.train_dataloader.target.dataset
    pipeline = dataset.get("datasets", [dataset])[0].pipeline
    steps = {step.type: step for step in pipeline}
    size = (
        steps["Resize"].scale[::-1]
        if "Resize" in steps
        else steps.get("RandomZoom", {}).get("size")
    )
    differing = {
        "--method": choices.method != "default" and not name.startswith(f"{choices.method}_"),
        "--backbone": choices.backbone and not name.endswith(f"_{choices.backbone}"),
        "--size": choices.size not in (None, size),
        "--tile": choices.tile not in (None, steps.get("CropNearClass", {}).get("crop_size")),
    }
    if options := [option for option, differs in differing.items() if differs]:
        raise UserError(
            f"{run} was started as {name}, with another {' and '.join(options)}. Repeat its "
            "options, or give another --out."
        )


def _planned(
    inputs: Inputs,
    choices: Choices,
    start: tuple[Path, Path] | None,
    out: Path,
    select: str,
    baseline: bool,
    options: Mapping[str, Any],
) -> tuple[dict[str, Any], Config]:
    """Check the data, and then write and explain the plan. Returns `plan.json` and the config."""
    findings = check_inputs(inputs)
    print(findings.summary(), flush=True)
    findings.refuse_problems()
    if start:
        choices = replace(choices, start=read_starting_model(*start, findings.classes))
    device = get_device()
    plan: Plan = make_plan(findings.profile, inputs, Hardware.here(), choices)
    if select == "dev" and not plan.streams["source"].hold_out:
        raise UserError("--select dev needs 20 source images or more, to hold some out.")
    has_patches = plan.task == "segmentation" and plan.model["backbone"]["type"] == "DINOv2"
    if has_patches and plan.method == "default":
        plan = with_best_look(
            plan, likeness_of_looks(resolve_config(build_config(plan), **options))
        )
    cfg = build_config(plan)
    cfg.default_hooks.checkpoint.snapshots = SNAPSHOTS
    minutes = math.ceil(
        estimate_minutes(resolve_config(cfg, **options), plan, findings.profile, baseline)
    )
    content = plain(plan.to_dict() | {"device": device, "options": options, "minutes": minutes})
    if baseline:
        content["baseline"] = plain({"train_cfg": plan.baseline().train_cfg})
    make_folder(out, "--out")
    write_json(out / PROFILE, findings.profile.to_dict())
    write_json(out / PLAN, content)
    then = ", and then the equal source-only model" * baseline
    print(f"The plan, which is in {out / PLAN}, trains {plan.name} on the {device}{then}.")
    print(f"{plan.explain()}\nThat takes about {minutes} minute{'s' * (minutes > 1)}.", flush=True)
    return content, cfg


def _train_baseline(adapted: Config, out: Path, track: str | None) -> None:
    """It goes on from where the last stage began: up to there, the two runs are one."""
    settings = adapted.to_dict()
    if search := settings.pop("zoom_search", None):  # The target's images chose their size.
        settings = with_target_size(settings, search["size"])
    methods = "|".join(["default", *methods_for("segmentation"), *methods_for("classification")])
    backbone = re.sub(f"^({methods})_", "", config_name(adapted))
    cfg = named_config(settings | without_adaptation(settings), f"source_only_{backbone}")
    cfg.default_hooks.checkpoint.snapshots = 0
    for dataset in (dataset for key in LOADERS for dataset in dataset_configs(cfg.get(key))):
        if (dataset.get("scaling") or {}).get("inverts"):  # The target's images chose that look.
            dataset.scaling.inverts = False
    *shared, _ = stage_configs(cfg.train_cfg).values()
    name, folder = f"iter_{sum(stage.iters for stage in shared)}.pth", out / BASELINE
    if (out / name).is_file() and not checkpoints_in(folder):
        content = read_checkpoint(out / name)
        content["meta"] |= {"config": cfg.to_dict(), "method": "source_only", "input_spec": None}
        content["meta"]["preprocessing"]["test_pipeline"] = cfg.get("test_pipeline")
        write_checkpoint(folder / name, content)
    engine.train(cfg, work_dir=folder, resume=True, track=track)

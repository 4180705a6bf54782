"""`mmuda adapt`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine import Config
from torch import nn

from mmuda import assessing, engine
from mmuda.adapting.announcing import plan_round, plan_run
from mmuda.adapting.baseline import train_baseline
from mmuda.adapting.best_start import Weights
from mmuda.adapting.calibrating import calibrate_to_target
from mmuda.adapting.checking import check_inputs
from mmuda.adapting.concluding import conclude, probes_of
from mmuda.adapting.inputs import ReadingRules
from mmuda.adapting.model_options import ModelOptions
from mmuda.adapting.planner import Choices
from mmuda.adapting.recipes import require_offered
from mmuda.adapting.resuming import follow_data, stored_config
from mmuda.adapting.rounds import EarlierRun
from mmuda.adapting.target_labels import ROLE, TRAINED
from mmuda.adapting.untouched import UNTOUCHED, keep_untouched
from mmuda.assessing.selecting import require_score
from mmuda.devices import on_device
from mmuda.engine.config import config_name
from mmuda.engine.launch import require_one_process
from mmuda.engine.options import resolve_config
from mmuda.engine.tracking import require_tracker
from mmuda.engine.training import train_up_to_last_stage
from mmuda.errors import UserError
from mmuda.files import StrPath, replacing
from mmuda.models.feature_cache import sharing_features
from mmuda.reading.limits import ValueRange
from mmuda.storage.checkpoints import checkpoints_in, save_plain
from mmuda.storage.places import Paths
from mmuda.storage.results import BASELINE, holds_training_run
from mmuda.storage.slimming import slim_snapshots
from mmuda.storage.work_folder import locked


def adapt(
    source: Paths = None,
    target: Paths = None,
    out: StrPath | None = None,
    *,
    source_masks: Paths = None,
    classes: StrPath | None = None,
    ignore: Sequence[int] = (),
    val: StrPath | None = None,
    val_masks: StrPath | None = None,
    target_masks: Paths = None,
    target_labels: Paths = None,
    from_run: StrPath | None = None,
    bands: Sequence[int] | None = None,
    value_range: ValueRange | None = None,
    nodata: float | None = None,
    mask_pattern: str | None = None,
    mask_threshold: float | None = None,
    method: str = "default",
    backbone: str | None = None,
    size: tuple[int, int] | None = None,
    tile: tuple[int, int] | None = None,
    model: StrPath | nn.Module | None = None,
    checkpoint: StrPath | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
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

    Args:
        source: a folder of labelled images, or a list of folders. To classify, each has a
            sub-folder for each class, or is a list file. With `model`, it may be left out.
        target: a folder of unlabelled images of the domain that you care about, or a list of them.
        out: the work folder.
        source_masks: the masks of each source. With them, the task is segmentation.
        classes: a file with one class a line.
        ignore: mask values that are no class.
        val: labelled target images, which only score the run.
        val_masks: their masks.
        target_masks: masks of some target images, which train the model.
        target_labels: the same for a classifier, as a list file or a folder for each class.
        from_run: an earlier run to go on from, in a short round on the target's labels.
        bands: the bands to read, counted from 1.
        value_range: the stored values for black and white, or "auto".
        nodata: the value of pixels with no data.
        mask_pattern: the masks' names, as in "{id}_manual1.gif".
        mask_threshold: mask values above this are the second class.
        method: "default", "source_only", or a method such as "bcdm".
        backbone: the network, if not the one that the plan chooses.
        size: the width and height that images are resized to.
        tile: the width and height of tiles at native resolution, in place of resizing.
        model: your own network, as `--model` names it or as an `nn.Module`, which is not changed.
        checkpoint: the file of its weights.
        mean: of each band, as your network normalises images of 0 to 1.
        std: likewise.
        baseline: whether to make the source-only model that the result is compared with.
        select: "last", or a label-free score that chooses the checkpoint.
        resume: go on from the last checkpoint in `out`.
        plan_only: write and explain `plan.json`, and train nothing.
        device: "cpu", "cuda", "cuda:N" or "mps"; by default a GPU if there is one.
        track: "mlflow" or "wandb", to log there too.
        cfg_options: changes to the planned config, by dotted key.
        **train_options: `iters`, `seed` and the other options of `mmuda.train`.

    Returns:
        What is in `results.json` or, with `plan_only`, in `plan.json`.

    Raises:
        UserError: for a mistake in a file or an option.

    Examples:
        >>> mmuda.adapt("day", "dusk", "run", source_masks="masks", classes="classes.txt")
    """
    require_one_process("adapt")
    if out is None:
        raise UserError("Give `out`, the work folder.")
    require_score(select)
    if track:
        require_tracker(track)
    rules = ReadingRules(tuple(ignore), bands, value_range, nodata, mask_pattern, mask_threshold)
    places = dict(source_masks=source_masks, classes=classes, val=val, val_masks=val_masks)
    places |= dict(target_masks=target_masks, target_labels=target_labels)
    given, out = ModelOptions(model, checkpoint, mean, std, size and (size[1], size[0])), Path(out)
    inputs, start = given.with_inputs(rules, source=source, target=target, **places)
    iters, batch_size = (train_options.get(name) for name in ("iters", "batch_size"))
    choices = Choices(
        method,
        backbone,
        size and (size[1], size[0]),
        tile and (tile[1], tile[0]),
        iters,
        batch_size,
    )
    _require_fitting(inputs.task, choices, given)
    earlier = EarlierRun(Path(from_run)) if from_run else None
    if earlier:
        if out.resolve().is_relative_to(earlier.folder):
            raise UserError(f"--from leaves {from_run} as it is. Give an --out outside it.")
        _require_same_choices(earlier.folder, earlier.config, choices)
        inputs, baseline = earlier.with_its_labels(inputs), baseline and earlier.has_baseline
    is_started = any(map(holds_training_run, (out, out / BASELINE)))
    if is_started and (plan_only or not resume):
        cure = "Give another --out." if plan_only else "Add --resume, or give another --out."
        raise UserError(f"{out} already holds a run. {cure}")
    baseline = baseline and method != "source_only"
    options: dict[str, Any] = train_options | {"cfg_options": cfg_options}

    with on_device(device), sharing_features(keep=True):
        has_new_val = False
        if is_started or earlier:
            given.admit()
        if is_started:
            cfg = stored_config(out)
            _require_same_choices(out, cfg, choices)
            with locked(out, "--out"):
                has_new_val = follow_data(out, cfg, inputs)
            cfg = stored_config(out)
        else:
            findings = check_inputs(inputs)
            print(findings.summary(), flush=True)
            findings.refuse_problems()
            weights: Mapping[str, Weights] = {}
            if earlier:
                plan, cfg = plan_round(earlier, inputs, findings, out, select, options)
            else:
                choices = replace(
                    choices, start=start or given.for_data(inputs.task, findings.classes)
                )
                plan, cfg, weights = plan_run(
                    inputs, findings, choices, out, select, baseline, options
                )
            if labelled := findings.profile.domains.get(ROLE):
                cfg[TRAINED] = sorted({*cfg.get(TRAINED, ()), *labelled.files})
            if plan_only:
                return plan
            _save_starting_weights(cfg, weights, out, baseline)
        cfg.progress_bars = True
        if cfg.get("zoom_search") and not cfg.zoom_search.chosen:
            train_up_to_last_stage(resolve_config(cfg, **options), out, track)
            with locked(out, "--out"):
                calibrate_to_target(out)
            cfg, resume = stored_config(out), True
        engine.train(cfg, work_dir=out, resume=resume, track=track, **options)
        if baseline and UNTOUCHED not in cfg:
            train_baseline(resolve_config(cfg, **options), out, track)
        with locked(out, "--out"):
            if cfg.get(UNTOUCHED):
                keep_untouched(out, Path(cfg[UNTOUCHED]))
            assessing.select(out, select)
            results = conclude(probes_of(out), rescore=has_new_val)
            slim_snapshots(out)
            for snapshot in checkpoints_in(out / BASELINE)[:-1]:
                snapshot.unlink()
    return results


def _save_starting_weights(
    cfg: Config, weights: Mapping[str, Weights], out: Path, baseline: bool
) -> None:
    """Each goes into a file, which the config's key of that name then gives."""
    for key, tensors in weights.items():
        name = "start" if key == "load_from" else key
        cfg[key] = str(out.resolve() / f"{name}.pth") if baseline or key != UNTOUCHED else None
        if cfg[key]:
            with replacing(Path(cfg[key])) as scratch:
                save_plain(scratch, tensors)


def _require_fitting(task: str, choices: Choices, given: ModelOptions) -> None:
    require_offered(task, choices.backbone, choices.method)
    segments = task == "segmentation"
    if given.model is not None and choices.backbone:
        raise UserError("--model is the whole network, so it takes no --backbone.")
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

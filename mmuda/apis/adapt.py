"""`mmuda adapt`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine import Config
from torch import nn

from mmuda import engine
from mmuda.apis.conclusion import conclude, probes_of
from mmuda.engine.config import config_name
from mmuda.engine.launch import require_one_process
from mmuda.engine.options import resolve_config
from mmuda.engine.tracking import require_tracker
from mmuda.evaluation import selection
from mmuda.files import StrPath
from mmuda.io.limits import ValueRange
from mmuda.models.feature_cache import sharing_features
from mmuda.planner.baseline import train_baseline
from mmuda.planner.data.inputs import ReadingRules
from mmuda.planner.new_run import planned
from mmuda.planner.own_model.options import ModelOptions
from mmuda.planner.request import Request
from mmuda.planner.resume import resumed_config
from mmuda.planner.rounds import ROUND
from mmuda.planner.rules import Choices
from mmuda.planner.untouched import UNTOUCHED, keep_untouched
from mmuda.runs.checkpoints import checkpoints_in
from mmuda.runs.places import Paths
from mmuda.runs.record import read_record
from mmuda.runs.results import BASELINE, holds_training_run, read_results
from mmuda.runs.slimming import slim_snapshots
from mmuda.runs.work_folder import holding
from mmuda.utils.devices import on_device
from mmuda.utils.errors import UserError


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
    undrawn_is_empty: bool = False,
    skip_unmasked: bool = False,
    trust_guesses: bool = False,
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
        from_run: an earlier run, from whose result a short round on the target's labels goes on.
        bands: the bands to read, counted from 1.
        value_range: the stored values for black and white, or "auto".
        nodata: the value of pixels with no data.
        mask_pattern: the masks' names, as in "{id}_manual1.gif".
        mask_threshold: mask values above this are the second class.
        undrawn_is_empty: in `target_masks`, an image with nothing drawn on it is all background.
        skip_unmasked: leave out the source and validation images that have no mask.
        trust_guesses: accept labels that are a model's untouched guesses.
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
        resume: go on from the last checkpoint in `out`, which needs no other argument.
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
    selection.require_score(select)
    if track:
        require_tracker(track)
    if from_run and Path(out).resolve().is_relative_to(_folder_of(Path(from_run))):
        raise UserError(f"--from leaves {from_run} as it is. Give an --out outside it.")
    places = dict(source=source, source_masks=source_masks, classes=classes, target=target)
    places |= dict(target_masks=target_masks, target_labels=target_labels)
    for_masks = (mask_pattern, mask_threshold, undrawn_is_empty, skip_unmasked)
    size, tile = (shape and (shape[1], shape[0]) for shape in (size, tile))
    budget = (train_options.get("iters"), train_options.get("batch_size"))
    request = Request(
        out=Path(out),
        places=places | dict(val=val, val_masks=val_masks),
        rules=ReadingRules(tuple(ignore), bands, value_range, nodata, *for_masks),
        model=ModelOptions(model, checkpoint, mean, std, size),
        choices=Choices(method, backbone, size, tile, *budget),
        from_run=Path(from_run) if from_run else None,
        baseline=baseline and method != "source_only",
        select=select,
        trust_guesses=trust_guesses,
        training=train_options | {"cfg_options": cfg_options},
    )
    with on_device(device), sharing_features(keep=True), holding(request.out, "--out"):
        if not any(map(holds_training_run, (request.out, request.out / BASELINE))):
            new = planned(request)
            return new.plan if plan_only else _train(new.begin(request.out), request, track)
        if plan_only or not resume:
            cure = "Give another --out." if plan_only else "Add --resume, or give another --out."
            raise UserError(f"{out} already holds a run. {cure}")
        return _train(resumed_config(request), request if target else _as_begun(request), track)


def _folder_of(run: Path) -> Path:
    return (run.parent if run.is_file() else run).resolve()


def _as_begun(request: Request) -> Request:
    """A command that names no data ends the run as the first command would have."""
    record = read_record(request.out)
    options = record.options if record else {}
    select = options.get("select", "last") if request.select == "last" else request.select
    return replace(
        request, select=select, baseline=request.baseline and options.get("baseline", True)
    )


def _train(cfg: Config, request: Request, track: str | None) -> dict[str, Any]:
    """Train whatever is left of the run and its baseline, and judge them."""
    out, options = request.out, request.training
    # Scores from before may rest on other validation labels.
    is_scored = bool(read_results(out))
    cfg.progress_bars = True
    engine.train(cfg, work_dir=out, resume=holds_training_run(out), track=track, **options)
    if cfg.get(UNTOUCHED):
        keep_untouched(out, Path(cfg[UNTOUCHED]))
    elif request.baseline and _can_have_baseline(cfg):
        train_baseline(resolve_config(cfg, **options), out, track)
    selection.select(out, request.select)
    results = conclude(probes_of(out), rescore=is_scored and bool(cfg.get("val_dataloader")))
    slim_snapshots(out)
    for snapshot in checkpoints_in(out / BASELINE)[:-1]:
        snapshot.unlink()
    return results


def _can_have_baseline(cfg: Config) -> bool:
    """A round's baseline goes on from the earlier run's, so that must have had one."""
    if UNTOUCHED in cfg or config_name(cfg).startswith("source_only_"):
        return False
    return ROUND not in cfg or bool(cfg[ROUND].baseline_from)

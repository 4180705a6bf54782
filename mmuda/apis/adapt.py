"""`mmuda adapt`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from mmuda.apis.adapted import Adapted
from mmuda.apis.conclusion import conclude, probes_of
from mmuda.engine.launch import require_one_process
from mmuda.engine.tracking import require_tracker
from mmuda.evaluation import selection
from mmuda.files import StrPath
from mmuda.io.limits import ValueRange
from mmuda.models.feature_cache import sharing_features
from mmuda.models.own.specs import is_spec
from mmuda.planner.announcement import announce
from mmuda.planner.data.inputs import ReadingRules
from mmuda.planner.new_domain import NewDomain
from mmuda.planner.new_run import FreshRun, NewRun
from mmuda.planner.own_model.options import ModelOptions
from mmuda.planner.plan import Plan
from mmuda.planner.request import Request
from mmuda.planner.resume import resumed_plan
from mmuda.planner.rounds import Round
from mmuda.planner.rules import Choices
from mmuda.planner.stored_data import Data, storing
from mmuda.planner.training import make_baseline, train_plan
from mmuda.runs.checkpoints import checkpoints_in
from mmuda.runs.results import BASELINE, holds_training_run, read_results
from mmuda.runs.slimming import slim_snapshots
from mmuda.runs.work_folder import holding
from mmuda.utils.devices import on_device
from mmuda.utils.errors import UserError


def adapt(
    source: Data = None,
    target: Data = None,
    out: StrPath | None = None,
    *,
    source_masks: Data = None,
    classes: StrPath | Sequence[str] | None = None,
    ignore: Sequence[int] = (),
    val: Data = None,
    val_masks: Data = None,
    target_masks: Data = None,
    target_labels: Data = None,
    from_run: StrPath | None = None,
    bands: Sequence[int] | None = None,
    value_range: ValueRange | None = None,
    nodata: float | None = None,
    mask_pattern: str | None = None,
    mask_threshold: float | None = None,
    undrawn_is_empty: bool = False,
    skip_unmasked: bool = False,
    flat_masks: bool = False,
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
) -> Adapted:
    """Check the data, plan a run for it, train, judge the result, and write a report.

    In place of a folder, images and masks may be a list of files, arrays, or a data set of images,
    of (image, mask) or (image, class) pairs, or of dicts. These are read once and stored in `out`.
    Any labels in `target` are dropped.

    Args:
        source: a folder of labelled images, or a list of folders. To classify, each has a
            sub-folder for each class, or is a list file. With `model` or target labels, it may
            be left out.
        target: a folder of unlabelled images of the domain that you care about, or a list of them.
        out: the work folder.
        source_masks: the masks of each source. With them, the task is segmentation.
        classes: a list of names in the order of their ids, or a file with one class a line.
        ignore: mask values that are no class.
        val: labelled target images, which only score the run.
        val_masks: their masks.
        target_masks: masks of some target images, which train the model. In memory, they are a
            list with None for the other images, or a dict by the images' positions or paths.
        target_labels: the same for a classifier, or a list file or a folder for each class.
        from_run: an earlier run, from whose result a short round on the target's labels goes on.
            It gives the folders and the options that are left out.
        bands: the bands to read, counted from 1.
        value_range: the stored values for black and white, or "auto".
        nodata: the value of pixels with no data.
        mask_pattern: the masks' names, as in "{id}_manual1.gif".
        mask_threshold: mask values above this are the second class.
        undrawn_is_empty: in `target_masks`, an image with nothing drawn on it is all background.
        skip_unmasked: leave out the source and validation images that have no mask.
        flat_masks: learn one class for each pixel, with no overlaps and no rims of objects.
        trust_guesses: accept labels that are a model's untouched guesses.
        method: "default", "source_only", or a method such as "bcdm".
        backbone: the network, if not the one that the plan chooses.
        size: the width and height that images are resized to.
        tile: the width and height of tiles at native resolution, in place of resizing.
        model: your own network, as `--model` names it or as an `nn.Module`, which is not changed.
            Or the work folder of an earlier run, whose chosen model goes on to the new `target`.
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
        The run, with its `verdict`, and the chosen `model` and its `scores`. It is also the dict
        of `results.json` or, with `plan_only`, of `plan.json`.

    Raises:
        UserError: for a mistake in a file or an option.

    Examples:
        >>> mmuda.adapt("day", "dusk", "run", source_masks="masks", classes="classes.txt")
        >>> mmuda.adapt(pairs, images, "run", classes=["background", "cell"]).model(images[0])
    """
    require_one_process("adapt")
    if out is None:
        raise UserError("Give `out`, the work folder.")
    selection.require_score(select)
    if track:
        require_tracker(track)
    given = dict(source=source, source_masks=source_masks, classes=classes, target=target)
    given |= dict(target_masks=target_masks, target_labels=target_labels)
    given |= dict(val=val, val_masks=val_masks)
    for_masks = (mask_pattern, mask_threshold, undrawn_is_empty, skip_unmasked, flat_masks)
    size, tile = (shape and (shape[1], shape[0]) for shape in (size, tile))
    budget = (train_options.get("iters"), train_options.get("batch_size"))
    model_run = None if checkpoint or from_run else _run_named(model)
    request = Request(
        out=Path(out),
        places={},
        rules=ReadingRules(tuple(ignore), bands, value_range, nodata, *for_masks),
        model=ModelOptions(None if model_run else model, checkpoint, mean, std, size),
        choices=Choices(method, backbone, size, tile, *budget),
        from_run=Path(from_run) if from_run else None,
        model_run=model_run,
        baseline=baseline,
        select=select,
        trust_guesses=trust_guesses,
        training=train_options | {"cfg_options": cfg_options},
    )
    with on_device(device), sharing_features(keep=True), holding(request.out, "--out"):
        resumes = _resumes(request.out, resume, plan_only)
        with storing(request, given) as request:
            if resumes:
                plan = resumed_plan(request)
            else:
                new = _new_run(request)
                findings = new.check()
                plan = new.plan(findings)
                shown = announce(plan, findings.profile, request.out)
                if plan_only:
                    return Adapted(shown, request.out, device)
                new.begin(findings)
        return Adapted(_carry_out(plan, request.out, track), request.out, device)


def _resumes(out: Path, resume: bool, plan_only: bool) -> bool:
    holds_run = holds_training_run(out) or holds_training_run(out / BASELINE)
    if holds_run and (plan_only or not resume):
        cure = "Give another --out." if plan_only else "Add --resume, or give another --out."
        raise UserError(f"{out} already holds a run. {cure}")
    return holds_run


def _carry_out(plan: Plan, out: Path, track: str | None) -> dict[str, Any]:
    is_scored = bool(read_results(out))  # Those scores may rest on other validation labels.
    train_plan(plan, out, track)
    make_baseline(plan, out, track)
    selection.select(out, plan.select)
    probes = probes_of(out)
    results = conclude(probes, rescore=is_scored and bool(probes[0].data.val))
    slim_snapshots(out)
    for snapshot in checkpoints_in(out / BASELINE)[:-1]:
        snapshot.unlink()
    return results


def _new_run(request: Request) -> NewRun:
    if request.from_run:
        return Round(request)
    return NewDomain(request) if request.model_run else FreshRun(request)


def _run_named(model: StrPath | nn.Module | None) -> Path | None:
    """The work folder, or the checkpoint in one, that `model` is."""
    if model is None or is_spec(model):
        return None
    path = Path(str(model)).expanduser()
    return path if checkpoints_in(path) or path in checkpoints_in(path.parent) else None

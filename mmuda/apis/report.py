"""`mmuda report`."""

import os
from collections.abc import Sequence
from pathlib import Path

from mmuda.evaluation.probe import Probe
from mmuda.evaluation.report.sections import REPORT, write_report
from mmuda.files import StrPath
from mmuda.models.feature_cache import sharing_features
from mmuda.planner.plan import PLAN
from mmuda.planner.stored_run import StoredRun
from mmuda.runs.choice import require_finished
from mmuda.runs.places import Paths, places_of
from mmuda.runs.results import BASELINE, read_results
from mmuda.runs.run_data import RunData
from mmuda.runs.trained import Trained
from mmuda.utils.devices import on_device
from mmuda.utils.errors import UserError


def report(
    runs: StrPath | Sequence[StrPath],
    *,
    out: StrPath | None = None,
    data_root: StrPath | None = None,
    analyses: bool = False,
    trust_guesses: bool = False,
    device: str | None = None,
    **moved: Paths,
) -> Path:
    """Compare runs on one HTML page.

    The verdict is on the first run that is not source-only, against the first that is.

    Args:
        runs: work folders or checkpoints that share their target.
        out: the file to write; by default `report.html` in the first run.
        data_root: where a benchmark's data is now.
        analyses: add the papers' analyses, which runs of `train` always get.
        trust_guesses: accept `val` labels that are a model's untouched guesses.
        device: by default a GPU if there is one.
        **moved: where the `source`, `target`, `val` and other folders of `adapt` are now.

    Returns:
        The page's path.

    Raises:
        UserError: if a run is unfinished, if the runs differ in their classes or images, if
            their target is gone, or if the label of a `val` image trained one of them.

    Examples:
        >>> mmuda.report(["run", "run2"], out="both.html")
    """
    places = [Path(run) for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    for folder in filter(Path.is_dir, places):
        require_finished(folder)
    places += [folder for place in places if read_results(folder := place / BASELINE)]
    given = places_of(**moved)
    with on_device(device), sharing_features(keep=True):
        models = {m.path.resolve(): m for m in (Trained(place, cached=True) for place in places)}
        folders = {path.parent for path in models}
        for checkpoint, model in models.items():
            # The same labels trained a run and its baseline, so the run's check serves both.
            is_checked = checkpoint.parent in {folder / BASELINE for folder in folders}
            if {"val", "val_masks"} & given.keys() and not is_checked:
                run = StoredRun.of(model.path, model.meta).at(given)
                run.check(["val"], run.record.labelled, trust_guesses).refuse_problems()
            model.relocate(given)
        probes = [Probe(model, RunData(model, data_root)) for model in models.values()]
        path = Path(out or probes[0].trained.path.with_name(REPORT))
        if path.suffix.lower() not in (".html", ".htm"):
            raise UserError(f"--out {path} must end in .html.")
        is_planned = any((f / PLAN).is_file() or "teacher" in read_results(f) for f in folders)
        write_report(probes, path, analyses=analyses or not is_planned)
    return path

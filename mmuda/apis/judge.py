"""`mmuda judge`."""

from pathlib import Path
from typing import Any

from mmuda.apis.conclusion import conclude, probes_of
from mmuda.files import StrPath
from mmuda.models.feature_cache import sharing_features
from mmuda.planner.stored_run import StoredRun
from mmuda.runs.choice import require_finished
from mmuda.runs.places import Paths, places_of, record_places
from mmuda.runs.results import read_results
from mmuda.runs.work_folder import locked
from mmuda.utils.devices import on_device
from mmuda.utils.errors import UserError


def judge(
    run: StrPath,
    val: StrPath,
    val_masks: StrPath | None = None,
    *,
    trust_guesses: bool = False,
    device: str | None = None,
    **moved: Paths,
) -> dict[str, Any]:
    """Score a finished run and its baseline on new labels, and rewrite its verdict and report.

    Args:
        run: the work folder of `adapt`. Nothing in it is trained.
        val: labelled target images, as `adapt` takes them.
        val_masks: their masks, for a segmentor.
        trust_guesses: accept labels that are a model's untouched guesses.
        device: by default a GPU if there is one.
        **moved: `source`, `source_masks`, `classes` and `target`, if they have moved. The source
            may be gone.

    Returns:
        What is now in the run's `results.json`.

    Raises:
        UserError: if the run has not finished, or if the label of one of the images trained it.

    Examples:
        >>> mmuda.judge("run", "val/images", "val/masks")["verdict"]["status"]
    """
    folder = Path(run).parent if Path(run).is_file() else Path(run)
    require_finished(folder)
    if not read_results(folder):
        raise UserError(f"{folder} holds no finished run. Give the --out of `adapt`.")
    places = places_of(val=val, val_masks=val_masks, **moved)
    with on_device(device), sharing_features(keep=True), locked(folder, "RUN"):
        probes = probes_of(folder)
        trained = probes[0].trained
        stored = StoredRun.of(trained.path, trained.meta)
        if not {"classes", "source_masks"} & places.keys() and _has_lost_classes(stored):
            places["classes"] = [str(stored.classes_file(folder))]
        stored = stored.at(places)
        roles = ["val", "source"] if {"source", "source_masks"} & places.keys() else ["val"]
        stored.check(roles, stored.record.labelled, trust_guesses).refuse_problems()
        for probe in probes:
            probe.trained.relocate(places)
        len(probes[0].data.target)  # A target that is gone is refused before anything is rewritten.
        for probe in probes:
            record_places(probe.trained.path.parent, places)
        return conclude(probes, rescore=True)


def _has_lost_classes(run: StoredRun) -> bool:
    files = [dataset.get("classes_from") for dataset in run.datasets("source")[:1]]
    return any(file and not Path(file).exists() for file in files)

"""`mmuda judge`."""

from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.adapting.checking import check
from mmuda.adapting.concluding import conclude, probes_of
from mmuda.adapting.target_labels import TRAINED, scored_and_trained
from mmuda.devices import on_device
from mmuda.errors import UserError
from mmuda.files import StrPath
from mmuda.models.feature_cache import sharing_features
from mmuda.storage.places import Paths, places_of, record_places
from mmuda.storage.results import read_results
from mmuda.storage.work_folder import locked


def judge(
    run: StrPath,
    val: StrPath,
    val_masks: StrPath | None = None,
    *,
    device: str | None = None,
    **moved: Paths,
) -> dict[str, Any]:
    """Score a finished run and its baseline on new labels, and rewrite its verdict and report.

    Args:
        run: the work folder of `adapt`. Nothing in it is trained.
        val: labelled target images, as `adapt` takes them.
        val_masks: their masks, for a segmentor.
        device: by default a GPU if there is one.
        **moved: `source`, `source_masks`, `classes` and `target`, if they have moved.

    Returns:
        What is now in the run's `results.json`.

    Raises:
        UserError: if the run has not finished, or if the label of one of the images trained it.

    Examples:
        >>> mmuda.judge("run", "val/images", "val/masks")["verdict"]["status"]
    """
    folder = Path(run).parent if Path(run).is_file() else Path(run)
    if not read_results(folder):
        raise UserError(f"{folder} holds no finished run. Give the --out of `adapt`.")
    places = places_of(val=val, val_masks=val_masks, **moved)
    with on_device(device), sharing_features(keep=True), locked(folder, "RUN"):
        probes = probes_of(folder)
        for probe in probes:
            probe.trained.relocate(places)
        findings = check(Config(probes[0].trained.data_config()))
        trained_on = probes[0].trained.stored(TRAINED) or ()
        findings.problems += scored_and_trained(findings.profile, trained_on)
        findings.refuse_problems()
        for probe in probes:
            record_places(probe.trained.path.parent, places)
        return conclude(probes, rescore=True)

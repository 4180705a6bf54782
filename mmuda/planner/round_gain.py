"""Whether a round's labels helped: its score against that of the model that it went on from."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from torch.utils.data import Subset

from mmuda.datasets.scenes import subjects_of
from mmuda.evaluation.bootstrap import paired_gain
from mmuda.evaluation.probe import Probe
from mmuda.planner.data.target_labels import ROLE
from mmuda.planner.plan import Plan, last_stage
from mmuda.planner.stored_run import StoredRun
from mmuda.planner.training import train_plan
from mmuda.registry import DATASETS
from mmuda.runs.trained import Trained

_FOLDS = 2


def round_gain(adapted: Probe, chosen: Probe) -> dict[str, Any] | None:
    """The verdict's `round`. It is None if the run is no round, or nothing can be compared.

    Without validation labels this trains, unless the user wanted no baseline.
    """
    run = StoredRun.of(adapted.trained.path, adapted.trained.meta)
    plan, start = run.plan, Path(run.settings.get("load_from") or "")
    if plan.round == 1 or not start.is_file() or not (adapted.data.val or plan.baseline):
        return None
    earlier = Probe(Trained(start, cached=True), adapted.data)
    if not adapted.data.val:
        return _cross_validated(plan, earlier, _new_subjects(run, earlier))
    before, after = (probe.tallies(probe.data.val) for probe in (earlier, chosen))
    gain = paired_gain(before, after, chosen.headline, chosen.trained.classes)
    found = {key: gain[key] for key in gain if key in ("metric", "images", "volumes", "interval")}
    return {"by": "validation", **found, "before": gain["source_only"], "after": gain["adapted"]}


def _new_subjects(run: StoredRun, earlier: Probe) -> list[list[int]]:
    """The samples of each labelled image or volume of which no label trained the earlier model.

    Copies, crops and slices of one image stay together, so that none trains and scores one model.
    """
    dataset = earlier.data.labelled_target
    infos = [dataset.get_data_info(index) for index in range(len(dataset))]
    digests = {(sample.path, sample.page): sample.image.digest for sample in run.record.of(ROLE)}
    images = [digests.get((info["img_path"], info.get("page") or 0)) for info in infos]
    subjects = subjects_of(dataset, range(len(dataset))).tolist()
    subject_of: dict[str | None, int] = {}
    groups = defaultdict(list)
    for index, (image, subject) in enumerate(zip(images, subjects, strict=True)):
        groups[subject_of.setdefault(image, subject)].append(index)
    record = StoredRun.of(earlier.trained.path, earlier.trained.meta).record
    trained = {
        None,
        *(sample.image.digest for sample in record.labelled if not sample.image.is_blank),
    }
    return [own for own in groups.values() if trained.isdisjoint(images[index] for index in own)]


def _cross_validated(plan: Plan, earlier: Probe, subjects: list[list[int]]) -> dict[str, Any]:
    """Each fold trains without the images that score it. Together they take as long as a round."""
    gain = {"by": "cross-validation", "metric": earlier.headline, "images": len(subjects)}
    if len(subjects) < _FOLDS:
        return gain
    dataset, before, after = earlier.data.labelled_target, list[float](), list[float]()
    for fold in range(_FOLDS):
        print(f"Cross-validating the new labels: fold {fold + 1} of {_FOLDS}.", flush=True)
        scored = [index for own in subjects[fold::_FOLDS] for index in own]
        kept = sorted(set(range(len(dataset))) - set(scored))
        with TemporaryDirectory() as folder:
            train_plan(_fold_plan(plan, kept), Path(folder))
            taught = Probe(Trained(folder, cached=True), earlier.data)
        for scores, probe in ((before, earlier), (after, taught)):
            scores.append(probe.tallies(Subset(dataset, scored)).labelled_score(earlier.headline))
    return gain | {"before": fmean(before), "after": fmean(after)}


def _fold_plan(plan: Plan, kept: Sequence[int]) -> Plan:
    config, train_cfg = copy.deepcopy(dict(plan.inherited or {})), copy.deepcopy(plan.train_cfg)
    loader, stage = config["train_dataloader"][ROLE], last_stage(train_cfg)
    loader["dataset"] = dict(type="Fold", dataset=loader["dataset"], indices=kept)
    stage["iters"] = max(stage["iters"] // _FOLDS, 1)
    return replace(plan, inherited=config, train_cfg=train_cfg, snapshots=0)


@DATASETS.register_module()
class Fold(Subset):
    """Some samples of the data set with the config `dataset`."""

    def __init__(self, dataset: dict[str, Any], indices: Sequence[int]) -> None:
        whole = DATASETS.build(dataset)
        super().__init__(whole, indices)
        self.metainfo = whole.metainfo

"""Did adaptation help? Only target labels can show that it did."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.stats import entropy

from mmuda.datasets.configs import dataset_configs
from mmuda.datasets.scenes import full_name, volume_of
from mmuda.evaluation.bootstrap import paired_gain
from mmuda.evaluation.probe import Probe, Samples
from mmuda.evaluation.reverse import can_reverse, reverse_score
from mmuda.evaluation.suggestions import most_useful
from mmuda.evaluation.usefulness import failure, source_score
from mmuda.io.names import foreground
from mmuda.runs.places import OWN_FOLDERS
from mmuda.runs.results import read_results, results_of
from mmuda.runs.verdicts import baseline_name, choose
from mmuda.utils.errors import UserError

_TO_LABEL = 20
LEAST_LABELLED = 5  # with fewer images or volumes, a bootstrap interval means nothing
_LEAST_STABILITY = 0.7
_SOURCE_DROP = 2  # points
_FEWER_CLASSES = {"the baseline's": 0.7, "those on the source": 0.4}


def judge(
    adapted: Probe,
    baseline: Probe | None,
    guard: Mapping[str, Any] | None = None,
    estimate: Mapping[str, Any] | None = None,
    suggests: bool = True,
) -> dict[str, Any]:
    """The `verdict` of `results.json`. `guard` is that file's too.

    Args:
        estimate: what `estimate` gives for `adapted`.
        suggests: whether a verdict that lacks labels or a baseline names images to label.
    """
    val, stored = adapted.data.val, results_of(adapted.trained.path)
    warnings = list(_warnings(adapted, baseline, guard))
    verdict: dict[str, Any] = {"status": "unverified", "warnings": warnings}
    on_source = source_score(adapted) if adapted.data.has_source else None
    if adapted.data.source_is_gone:
        verdict["source_is_gone"] = True
        on_source = stored.get("verdict", {}).get("source_score")
    verdict["source_score"] = on_source
    if not (baseline and baseline.trained.meta["iteration"]):
        verdict["baseline"] = "untouched" if baseline else None
    if count := read_results(adapted.trained.path.parent).get("labelled_target_images"):
        verdict["labelled_target_images"] = count
    if gain := stored.get("verdict", {}).get("round"):
        verdict["round"] = gain
    if val:
        verdict |= _what_the_labels_lack(adapted)
    if estimate:
        verdict["estimate"] = {**estimate, "score": on_source and estimate["stability"] * on_source}
    is_labelled = bool(val) and adapted.tallies(val).subject_count >= LEAST_LABELLED
    if estimate and not is_labelled and estimate["stability"] < _LEAST_STABILITY:
        warnings.append(_unsteadiness(adapted, estimate["stability"]))
    if shortfall := stored.get("teacher", {}).get("shortfall"):
        warnings.append(f"The student falls far short of its teacher: {shortfall}.")
    if warnings:
        verdict["status"] = "warning"
    if baseline and val:
        verdict["gain"] = _gain(adapted, baseline, "val")
    elif baseline and estimate and can_reverse(adapted) and can_reverse(baseline):
        models = {"adapted": adapted, "source_only": baseline}
        verdict["reverse"] = {name: reverse_score(probe) for name, probe in models.items()}
    if baseline and is_labelled:
        verdict["status"] = _change(verdict["gain"]["interval"], verdict.get("only_class"))
    elif suggests:
        is_baseline_chosen = choose(verdict)["model"] == "source_only"
        verdict |= _to_label(baseline if baseline and is_baseline_chosen else adapted)
    if reason := failure(adapted, on_source):
        if verdict["status"] != "worse":
            verdict["status"] = "unusable" if is_labelled else "warning"
        warnings.append(f"The {'adapted ' if baseline else ''}model is of little use: {reason}")
    if baseline and is_labelled and choose(verdict)["model"] == "source_only":
        on_source = source_score(baseline) if baseline.data.has_source else None
        if reason := failure(baseline, on_source):
            verdict["baseline_is_unusable"] = True
            warnings.append(f"The {baseline_name(verdict)} is of little use: {reason}")
    return verdict


def _change(interval: list[float], only_class: str | None) -> str:
    """Labels of one class cannot show a gain: a model that predicts nothing else is perfect."""
    low, high = interval
    if high < 0:
        return "worse"
    return "improved" if low > 0 and only_class is None else "no clear change"


def _what_the_labels_lack(probe: Probe) -> dict[str, Any]:
    tallies, classes = probe.tallies(probe.data.val), probe.trained.classes
    present = [classes[index] for index in tallies.labelled_classes()]
    found: dict[str, Any] = {}
    if absent := [name for name in classes if name not in present]:
        found["absent_classes"] = absent
    if len(present) == 1:
        found["only_class"] = present[0]
    return found


def _unsteadiness(probe: Probe, stability: float) -> str:
    objects = foreground(probe.trained.classes)
    if probe.trained.task == "segmentation" and not np.isin(probe.target.predicted, objects).any():
        return (
            "The model finds next to no object on the target. Unless those images have none, it "
            "is of no use there."
        )
    compared = "those on the source" if probe.data.has_source else "they could be"
    return (
        f"Predictions on the target are only {stability:.0%} as consistent as {compared}, so "
        "the model may be of no use there."
    )


def _to_label(probe: Probe) -> dict[str, list[str]]:
    """The images that `suggest` gives. Earlier labels that cannot be read leave them unknown."""
    targets = dataset_configs(probe.trained.stored("train_dataloader").get("target"))
    with suppress(UserError):
        if all(dataset["type"] in OWN_FOLDERS for dataset in targets):
            infos = map(probe.data.target.get_data_info, most_useful(probe, _TO_LABEL))
            names = (volume_of(info) or full_name(info) for info in infos)  # A volume scores whole.
            return {"to_label": [*dict.fromkeys(names)]}
    return {}


def _gain(adapted: Probe, baseline: Probe, data: str) -> dict[str, Any]:
    before, after = (probe.tallies(getattr(probe.data, data)) for probe in (baseline, adapted))
    return paired_gain(before, after, adapted.headline, adapted.trained.classes)


def _warnings(
    adapted: Probe, baseline: Probe | None, guard: Mapping[str, Any] | None
) -> Iterator[str]:
    if guard and guard["verdict"] != "kept":
        yield f"The guard found signs of harm, and kept {guard['share']:.0%} of the adaptation."
    used = _classes_in_use(adapted.target)
    references = (
        baseline.target if baseline else None,
        adapted.source if adapted.data.has_source else None,
    )
    for (name, share), samples in zip(_FEWER_CLASSES.items(), references, strict=True):
        if samples and used < share * (usual := _classes_in_use(samples)):
            yield (
                f"Predictions on the target collapse onto a few classes: in effect {used:.1f}, "
                f"where {name} use {usual:.1f}."
            )
            break
    if baseline and adapted.data.held_out and baseline.data.held_out:
        change = _gain(adapted, baseline, "held_out")
        if change["gain"] < -_SOURCE_DROP and change["interval"][1] < 0:
            yield (
                f"On held-out source images, {change['metric'].replace('_', ' ')} falls from "
                f"{change['source_only']:.1f} to {change['adapted']:.1f}."
            )


def _classes_in_use(samples: Samples) -> float:
    """The number of equally common classes that would be as varied."""
    return float(np.exp(entropy(np.bincount(samples.predicted))))

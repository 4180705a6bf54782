"""Did adaptation help? Only target labels can show that it did."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import entropy
from sklearn.cluster import KMeans

from mmuda.assessing.probe import Probe, Samples
from mmuda.datasets.scenes import full_name
from mmuda.errors import UserError, some
from mmuda.evaluation.bootstrap import paired_gain
from mmuda.storage.results import read_results

_TO_LABEL = 20
# Every second one of 47 evenly spread images is among the 24 that a probe has seen already.
_CANDIDATES = {"segmentation": 47, "classification": 1000}
_SCORED_SOURCE = {"segmentation": 8, "classification": 83}  # images, if none is held out
_LEAST_LABELLED = 5  # with fewer images, a bootstrap interval means nothing
_LEAST_STABILITY = 0.7
_LEAST_SOURCE_SCORE = 5  # points; below it, the model has not learnt even its source
_SOURCE_DROP = 2  # points
_FEWER_CLASSES = {"the source-only model's": 0.7, "those on the source": 0.4}


def judge(
    adapted: Probe,
    baseline: Probe | None,
    guard: Mapping[str, Any] | None = None,
    estimate: Mapping[str, Any] | None = None,
    suggests: bool = True,
) -> dict[str, Any]:
    """The `verdict` of `results.json`. `guard` is that file's too.

    Args:
        estimate: what `mmuda.assessing.estimate` gives for `adapted`.
        suggests: whether a verdict that lacks labels or a baseline names images to label.
    """
    val = adapted.data.val
    warnings = list(_warnings(adapted, baseline, guard))
    verdict: dict[str, Any] = {"status": "unverified", "warnings": warnings}
    on_source = verdict["source_score"] = (
        _source_score(adapted) if adapted.data.has_source else None
    )
    if not (baseline and baseline.trained.meta["iteration"]):
        verdict["baseline"] = "untouched" if baseline else None
    if count := read_results(adapted.trained.path.parent).get("labelled_target_images"):
        verdict["labelled_target_images"] = count
    if estimate:
        verdict["estimate"] = {**estimate, "score": on_source and estimate["stability"] * on_source}
    is_labelled = bool(val) and len(val) >= _LEAST_LABELLED
    if estimate and not is_labelled and estimate["stability"] < _LEAST_STABILITY:
        compared = "they could be" if on_source is None else "those on the source"
        warnings.append(
            f"Predictions on the target are only {estimate['stability']:.0%} as steady as "
            f"{compared}, so the model may be of no use there."
        )
    if warnings:
        verdict["status"] = "warning"
    if baseline and val:
        verdict["gain"] = _gain(adapted, baseline, "val")
    if baseline and is_labelled:
        low, high = verdict["gain"]["interval"]
        verdict["status"] = "improved" if low > 0 else "worse" if high < 0 else "no clear change"
    elif suggests:
        verdict["to_label"] = varied_images(adapted)
    if on_source is not None and (failure := _failure(adapted, on_source)):
        if verdict["status"] != "worse":
            verdict["status"] = "unusable" if is_labelled else "warning"
        warnings.append(f"The model is of little use, whatever it gained: {failure}")
    return verdict


def _failure(probe: Probe, on_source: float) -> str | None:
    metric, val = probe.headline.replace("_", " "), probe.data.val
    on_target = probe.tallies(val).scores(probe.headline)[0] if val else None
    if max(on_source, on_target or 0) < _LEAST_SOURCE_SCORE:
        return (
            f"its {metric} is only {on_source:.1f} on the source itself. Train for longer, and "
            "look at the labels in the contact sheet of `mmuda check`."
        )
    if on_target is not None and on_target < on_source / 2:
        return (
            f"its {metric} is {on_target:.1f} on the target, under half of its {on_source:.1f} on "
            "the source."
        )
    return None


def _source_score(probe: Probe) -> float:
    """On the held-out images or, if the source was too small to have any, on some others."""
    if held_out := probe.data.held_out:
        return probe.tallies(held_out).scores(probe.headline)[0]
    tallies = probe.tallies(probe.data.source, _SCORED_SOURCE[probe.trained.task])
    return tallies.scores(probe.headline)[0]


def explain(verdict: Mapping[str, Any]) -> list[str]:
    """Sentences, the first of which is the verdict itself."""
    lines = [f"Verdict: {verdict['status']}."]
    baseline = verdict.get("baseline", "source-only")
    if gain := verdict.get("gain"):
        low, high = gain["interval"]
        lines.append(
            f"On {gain['images']} labelled target images, {gain['metric'].replace('_', ' ')} is "
            f"{gain['adapted']:.1f} against the {baseline} model's {gain['source_only']:.1f}: "
            f"{gain['gain']:+.1f} points (95% interval {low:+.1f} to {high:+.1f}, over images and "
            "not over seeds)."
        )
        worse = (f"{name} ({change:+.1f})" for name, change in gain["worse"].items())
        lines.append(f"Classes that got worse: {some(worse, 20) or 'none'}.")
    if count := verdict.get("labelled_target_images"):
        alike = ", and its baseline alike" * (baseline == "source-only")
        lines.append(
            f"The labels of {count} target image{'s' * (count > 1)} trained this model{alike}. "
            "They are not among those that score it."
        )
    lines += verdict["warnings"]
    if (estimate := verdict.get("estimate", {})).get("distance") is not None:
        lines.append(
            f"The domains' features are {estimate['distance']:.1f} spreads apart. With no labels, "
            f"the target's score is put at roughly {estimate['score']:.0f}, where the source's is "
            f"{verdict['source_score']:.0f}."
        )
    if doubtful := estimate.get("doubtful"):
        lines.append(f"The model probably fails on {some(doubtful, 3)}.")
    if "to_label" in verdict:
        lines.append(
            "Only labelled target images and a source-only model can show whether adaptation "
            f"helped. Label the {len(verdict['to_label'])} varied images that are suggested, and "
            "pass them to `mmuda judge` as --val."
        )
    return lines


def varied_images(probe: Probe) -> list[str]:
    """A target image from the middle of each cluster of the model's features."""
    target, count = probe.data.target, _CANDIDATES[probe.trained.task]
    names = [full_name(target.get_data_info(index)) for index in probe.chosen(target, count)]
    trained = _trained_on(probe)
    rows = [row for row, name in enumerate(names) if name not in trained]
    if len(rows) > _TO_LABEL:
        features = probe.samples(target, count).features
        means = features.reshape(len(names), -1, features.shape[1]).mean(1)[rows]
        distances = KMeans(_TO_LABEL, random_state=0).fit_transform(means)
        rows = [rows[number] for number in linear_sum_assignment(distances)[0]]
    return [names[row] for row in rows]


def _trained_on(probe: Probe) -> set[str]:
    """The labelled target images, which may not score the run. Their labels may be gone."""
    with suppress(UserError):
        if labelled := probe.data.labelled_target:
            return {full_name(labelled.get_data_info(index)) for index in range(len(labelled))}
    return set()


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

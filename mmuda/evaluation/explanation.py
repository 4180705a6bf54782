"""A verdict in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from mmuda.evaluation.verdict import LEAST_LABELLED
from mmuda.runs.verdicts import baseline_name
from mmuda.utils.errors import counted, some

_LEAST_CHANGE = 0.5  # points


def explain(verdict: Mapping[str, Any]) -> list[str]:
    """Sentences, the first of which is the verdict itself."""
    lines = [f"Verdict: {verdict['status']}.", *_comparison(verdict)]
    if count := verdict.get("labelled_target_images"):
        alike = "" if "baseline" in verdict else ", and its baseline alike"
        lines.append(
            f"The labels of {counted(count, 'target image')} trained the model{alike}. "
            "They are not among those that score it."
        )
    lines += [*verdict["warnings"], *_estimate(verdict)]
    if "round" in verdict:
        lines.append(_did_labels_help(verdict["round"]))
    if "to_label" in verdict:
        lines.append(
            "Only labelled target images and a baseline can show whether adaptation helped. "
            f"Label the {len(verdict['to_label'])} varied images that are suggested, and pass "
            "them to `mmuda judge` as --val."
        )
    return lines


def _did_labels_help(gain: Mapping[str, Any]) -> str:
    if "after" not in gain:
        return "It takes two newly labelled images, or --val, to tell whether the labels helped."
    change = gain["after"] - gain["before"]
    low, high = gain.get("interval", (change, change))
    is_clear = min(abs(low), abs(high), abs(change)) >= _LEAST_CHANGE and low * high > 0
    answer = ("helped" if change > 0 else "did harm") if is_clear else "made no clear difference"
    scores = (
        f"{gain['metric'].replace('_', ' ')} was {gain['before']:.1f} before the round, and is "
        f"{gain['after']:.1f} after it"
    )
    units = _units(gain)
    if "interval" in gain and gain[units] >= LEAST_LABELLED:
        return (
            f"The new labels {answer}: on the {gain[units]} validation {units}, {scores} (95% "
            f"interval of the change {low:+.1f} to {high:+.1f})."
        )
    if "interval" in gain:
        return f"On the validation {units}, {scores}. They are too few to rule out chance."
    return (
        f"The new labels probably {answer}: by cross-validation over their {gain['images']} "
        f"images, {scores}. Each fold had half of them, and half of the iterations."
    )


def _units(gain: Mapping[str, Any]) -> str:
    """What the bootstrap resampled."""
    return "volumes" if "volumes" in gain else "images"


def _comparison(verdict: Mapping[str, Any]) -> Iterator[str]:
    if gain := verdict.get("gain"):
        low, high = gain["interval"]
        units = _units(gain)
        yield (
            f"On {gain[units]} labelled target {units}, {gain['metric'].replace('_', ' ')} is "
            f"{gain['adapted']:.1f} against the {baseline_name(verdict)}'s "
            f"{gain['source_only']:.1f}: {gain['gain']:+.1f} points (95% interval {low:+.1f} to "
            f"{high:+.1f}, over {units} and not over seeds)."
        )
        worse = (f"{name} ({change:+.1f})" for name, change in gain["worse"].items())
        yield f"Classes that got worse: {some(worse, 20) or 'none'}."
    if "only_class" in verdict:
        yield (
            f"The validation labels have no class but {verdict['only_class']}, so they can show "
            "harm, but not that the model tells the classes apart. Label images of the others too."
        )
    elif absent := verdict.get("absent_classes"):
        yield f"The validation labels lack {some(absent)}, so the verdict leaves that out."


def _estimate(verdict: Mapping[str, Any]) -> Iterator[str]:
    if verdict.get("source_is_gone"):
        yield "The source data cannot be read, so the checks that need its images are left out."
    estimate = verdict.get("estimate", {})
    if estimate.get("distance") is not None:
        line = (
            f"The domains' mean features are {estimate['distance']:.1f} standard deviations apart."
        )
        if estimate["score"] is not None and "only_class" not in verdict:
            line += (
                f" With no labels, the target's score is put at roughly {estimate['score']:.0f}, "
                f"where the source's is {verdict['source_score']:.0f}."
            )
        yield line
    if reverse := verdict.get("reverse"):
        yield (
            "In reverse validation, which needs no target label, the adapted model scores "
            f"{reverse['adapted']:.1f} and the {baseline_name(verdict)} "
            f"{reverse['source_only']:.1f}."
        )
    if doubtful := estimate.get("doubtful"):
        yield f"The model probably fails on {some(doubtful, 3)}."

"""What follows from a stored verdict: which model is the result, and whether to ship it."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from mmuda.io.names import foreground

ONLY_MODEL = {"model": "adapted", "because": "it is the only model in its work folder"}
_CLEAR_LEAD = 5  # points
_REVERSE_LEAD = 5  # points; smaller leads in reverse validation are mostly chance
_LEAST_SHARE = 0.75  # of the teacher's score
_LEAST_AGREEMENT = {"segmentation": 60, "classification": 75}  # percent


def choose(verdict: Mapping[str, Any]) -> dict[str, str]:
    """The `chosen` of `results.json`. `because` is a clause that speaks of the chosen model.

    The higher score on the validation labels wins, however few they are and whatever the status.
    With none, the baseline needs a clear lead in reverse validation.
    """
    gain = verdict.get("gain")
    if not gain:
        if verdict.get("baseline", "trained") is None:
            return dict(ONLY_MODEL)
        reverse = verdict.get("reverse")
        if reverse and reverse["source_only"] > reverse["adapted"] + _REVERSE_LEAD:
            return {
                "model": "source_only",
                "because": f"its masks of the target score {reverse['source_only']:.1f} in reverse "
                f"validation, against the adapted model's {reverse['adapted']:.1f}",
            }
        return {"model": "adapted", "because": "nothing shows that the baseline is better"}
    if verdict["status"] == "worse" or gain["gain"] < 0:
        model, other, rival = "source_only", "adapted", "adapted model"
    else:
        model, other, rival = "adapted", "source_only", baseline_name(verdict)
    return {
        "model": model,
        "because": f"its {gain['metric'].replace('_', ' ')} on the validation labels is "
        f"{gain[model]:.1f}, against the {rival}'s {gain[other]:.1f}",
    }


def baseline_name(verdict: Mapping[str, Any]) -> str:
    """What messages call the model in `source_only`, which may have trained on target labels."""
    if verdict.get("baseline") == "untouched":
        return "untouched model"
    return "baseline" if verdict.get("labelled_target_images") else "source-only model"


def shortfall(results: Mapping[str, Any]) -> str | None:
    """Why a student is far short of its teacher, if it is. Labels decide where they can."""
    teacher, task = results["teacher"], results["task"]
    if (scores := _beside_teacher(results)) is not None:
        own, taught = scores
        if own < _LEAST_SHARE * taught:
            return f"on the validation labels it scores {own:.1f}, and the teacher {taught:.1f}"
    elif (agreement := teacher.get("agreement", 100)) < _LEAST_AGREEMENT[task]:
        measure = "IoU" if task == "segmentation" else "accuracy"
        return f"its {measure} against the teacher's predictions is only {agreement:.1f}"
    return None


def _beside_teacher(results: Mapping[str, Any]) -> tuple[float, float] | None:
    """The student's and the teacher's scores. A segmentor's are on the objects that it finds."""
    own, taught = results["metrics"], results["teacher"].get("metrics")
    if not (own and taught):
        return None
    if results["task"] == "classification":
        return own[results["headline"]], taught[results["headline"]]
    names = list(taught["per_class"])
    found = [names[index] for index in foreground(names) if taught["per_class"][names[index]]]
    if not found:
        return None
    return fmean(own["per_class"][n] for n in found), fmean(taught["per_class"][n] for n in found)


def objection(results: Mapping[str, Any]) -> str | None:
    """A sentence that says why the run's chosen model is not fit to ship, if it is not."""
    if reason := results.get("teacher", {}).get("shortfall"):
        return f"Do not ship this student. It falls far short of its teacher: {reason}."
    verdict = results.get("verdict", {})
    is_baseline_far_better = verdict.get("gain", {}).get("gain", 0) < -_CLEAR_LEAD
    if verdict.get("status") == "unusable" and not is_baseline_far_better:
        return "Do not ship this model. The run's verdict is `unusable`."
    if verdict.get("baseline_is_unusable"):
        return "Do not ship this model. It beats the adapted one, but is itself of little use."
    return None

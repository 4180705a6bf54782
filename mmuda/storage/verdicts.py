"""What follows from a stored verdict: which of a run's models is its result."""

from collections.abc import Mapping
from typing import Any

ONLY_MODEL = {"model": "adapted", "because": "the run has no baseline to compare it with"}


def choose(verdict: Mapping[str, Any]) -> dict[str, str]:
    """The `chosen` of `results.json`. `because` is a clause that speaks of the chosen model.

    The higher score on the validation labels wins, however few they are and whatever the status.
    """
    gain = verdict.get("gain")
    if not gain:
        if verdict.get("baseline", "trained") is None:
            return dict(ONLY_MODEL)
        return {"model": "adapted", "because": "no labels show that the baseline is better"}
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

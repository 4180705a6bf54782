"""Whether a model is of any use, whatever it gained over its baseline."""

import numpy as np

from mmuda.evaluation.bootstrap import Tallies
from mmuda.evaluation.probe import Probe
from mmuda.io.names import foreground

_SCORED_SOURCE = {"segmentation": 8, "classification": 83}  # images, if none is held out
_LEAST_SCORE = 5  # points


def source_score(probe: Probe) -> float | None:
    """On the held-out images, or else on some others. It is None if those have no object."""
    if held_out := probe.data.held_out:
        tallies = probe.tallies(held_out)
    else:
        tallies = probe.tallies(probe.data.source, _SCORED_SOURCE[probe.trained.task])
    return None if tallies.lacks_objects(probe.headline) else tallies.labelled_score(probe.headline)


def failure(probe: Probe, on_source: float | None) -> str | None:
    """Why the model is of little use, if its scores show that it is."""
    metric = probe.headline.replace("_", " ")
    tallies = probe.tallies(probe.data.val) if probe.data.val else None
    on_target = tallies.labelled_score(probe.headline) if tallies else None
    if tallies and tallies.lacks_objects(probe.headline):
        # A perfect background says nothing of what the model has learnt, but a poor one does.
        if (background := tallies.labelled_score(probe.headline)) < 50:
            return f"it marks {100 - background:.0f}% of the pixels where there is no object."
        tallies = on_target = None
    if on_source is not None and max(on_source, on_target or 0) < _LEAST_SCORE:
        return (
            f"its {metric} is only {on_source:.1f} on the source itself. Train for longer, and "
            "look at the labels in the contact sheet of `mmuda check`."
        )
    if tallies is None or on_target is None:
        return None
    if on_source is not None and on_target < on_source / 2:
        return (
            f"its {metric} is {on_target:.1f} on the target, under half of its {on_source:.1f} on "
            "the source."
        )
    if on_target < _LEAST_SCORE:
        return f"its {metric} is only {on_target:.1f} on the target."
    if len(tallies.labelled_classes()) == 1:
        return None
    if probe.trained.task == "segmentation":
        return _trivial_masks(tallies, probe)
    return _guessed_classes(tallies)


def _trivial_masks(tallies: Tallies, probe: Probe) -> str | None:
    """The background alone can give a fair mIoU, and a mask of all foreground a fair IoU."""
    objects = np.intersect1d(tallies.labelled_classes(), foreground(probe.trained.classes))
    on_objects = tallies.scores(probe.headline)[1][objects].mean()
    if on_objects < _LEAST_SCORE:
        return f"its IoU on all but the background is only {on_objects:.1f} on the target."
    labelled = tallies.totals()[2]
    of_one_class = 100 * labelled[objects].max() / labelled.sum() / len(objects)
    if round(on_objects - of_one_class) <= 0:
        return "on the target, it scores no more than a mask that is all of one class."
    return None


def _guessed_classes(tallies: Tallies) -> str | None:
    """Accuracy alone would reward a model that always names the commonest class."""
    balanced = tallies.labelled_score("mean_class_accuracy")
    chance = 100 / np.count_nonzero(tallies.totals().any(0))
    if round(balanced - chance) <= 0:
        return f"its mean class accuracy on the target is {balanced:.1f}, no better than chance."
    return None

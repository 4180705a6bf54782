"""A verdict is true of any labels, and the better model follows from it."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from test_assessing import Images

from mmuda.evaluation.bootstrap import Tallies
from mmuda.evaluation.confusion import headline_for
from mmuda.evaluation.explanation import explain
from mmuda.evaluation.probe import Samples
from mmuda.evaluation.verdict import judge
from mmuda.files import write_json
from mmuda.io.names import foreground
from mmuda.runs.verdicts import choose, objection, shortfall

TWO, THREE = ("background", "disc"), ("background", "disc", "rare")


def masks(*runs, images=6):
    """Images of 100 pixels of background, painted over by each (class, start, stop)."""
    mask = np.zeros(100, int)
    for index, start, stop in runs:
        mask[start:stop] = index
    return np.tile(mask, (images, 1))


DISCS, EMPTY = masks((1, 0, 20)), masks()


def model(predicted, labels, classes, on_source=None):
    """It predicts just so on `val`. With a column of one sample an image, it is a classifier."""
    val, held_out = Images(zip(predicted, labels, strict=True)), on_source and Images(on_source)
    segments, rows = predicted.shape[1] > 1, np.eye(len(classes))[predicted.ravel()]
    samples = Samples(rows, rows, None, None)
    return SimpleNamespace(
        trained=SimpleNamespace(
            task="segmentation" if segments else "classification",
            classes=classes,
            meta={"iteration": 1},
            path=Path("iter_1.pth"),
        ),
        headline=headline_for(classes) if segments else "accuracy",
        data=SimpleNamespace(
            val=val, held_out=held_out, has_source=bool(on_source), source_is_gone=False
        ),
        target=samples,
        source=samples,
        tallies=lambda images: Tallies(images, len(classes), foreground(classes)),
    )


def verdict_of(adapted, baseline, labels, classes=TWO, on_source=None):
    probes = (model(predicted, labels, classes, on_source) for predicted in (adapted, baseline))
    return judge(*probes, suggests=False)


def classified(text):
    return np.array([[int(digit)] for digit in text * 6])


FLIPPED = masks((1, 19, 100))
FEW = masks((1, 0, 20), images=3)
CASES = {
    "a real gain": (DISCS, masks((1, 0, 10)), DISCS, TWO, "improved", "adapted"),
    "a real loss": (masks((1, 0, 15)), DISCS, DISCS, TWO, "worse", "source_only"),
    "a tie": (DISCS, DISCS, DISCS, TWO, "no clear change", "adapted"),
    "a loss on one image": (
        *(np.vstack([DISCS[1:], EMPTY[:1]]), DISCS, DISCS, TWO),
        *("no clear change", "source_only"),
    ),
    "a loss on few images": (FEW * 0, FEW, FEW, TWO, "warning", "source_only"),
    "a gain near zero": (FLIPPED, EMPTY, DISCS, TWO, "unusable", "adapted"),
    "all foreground": (EMPTY + 1, EMPTY, DISCS, TWO, "unusable", "adapted"),
    "all background": (EMPTY, FLIPPED, masks((1, 0, 9), (2, 9, 18)), THREE, "unusable", "adapted"),
    "a stray pixel of an absent class": (
        *(masks((1, 0, 17)), masks((1, 0, 20), (2, 99, 100)), DISCS, THREE),
        *("worse", "source_only"),
    ),
    "invented objects": (masks((1, 0, 3)), EMPTY, EMPTY, TWO, "worse", "source_only"),
    "invented objects of three classes": (DISCS, EMPTY, EMPTY, THREE, "worse", "source_only"),
    "fewer invented objects": (EMPTY, DISCS, EMPTY, TWO, "no clear change", "adapted"),
    "objects everywhere": (FLIPPED, FLIPPED, EMPTY, TWO, "unusable", "adapted"),
    "a classifier's gain": (*map(classified, ("012", "011", "012")), THREE, "improved", "adapted"),
    "the commonest class": (
        *(*map(classified, ("00000", "11012", "00012")), THREE),
        *("unusable", "adapted"),
    ),
    "labels of one class": (
        *(*map(classified, ("000", "012", "000")), THREE),
        *("no clear change", "adapted"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_status_and_the_chosen_model(case):
    *inputs, status, chosen = CASES[case]
    verdict = verdict_of(*inputs)
    assert (verdict["status"], choose(verdict)["model"]) == (status, chosen)
    assert (objection({"verdict": verdict}) is not None) == (status == "unusable")


def test_a_chosen_baseline_of_little_use_is_not_to_be_shipped():
    verdict = verdict_of(EMPTY, FLIPPED, DISCS)
    assert (verdict["status"], choose(verdict)["model"]) == ("worse", "source_only")
    assert "source-only model is of little use" in verdict["warnings"][-1]
    assert objection({"verdict": verdict}).startswith("Do not ship")


def test_the_slices_of_one_volume_cannot_show_that_a_round_helped():
    gain = dict(metric="mIoU", before=50, after=60, interval=[10, 10], images=40, volumes=1)
    assert "too few" in explain(dict(status="unverified", warnings=[], round=gain))[-1]


def test_both_models_are_scored_on_the_classes_that_the_labels_have():
    verdict = verdict_of(*CASES["a stray pixel of an absent class"][:4])
    assert verdict["gain"]["source_only"] == pytest.approx((100 * 79 / 80 + 100) / 2)
    assert verdict["gain"]["adapted"] == pytest.approx((100 * 80 / 83 + 85) / 2)
    assert "labels lack rare" in " ".join(explain(verdict))


def test_perfect_masks_with_no_object_are_not_held_against_the_source():
    verdict = verdict_of(EMPTY, EMPTY, EMPTY, on_source=[*zip(DISCS, DISCS, strict=True)])
    assert (verdict["status"], verdict["warnings"]) == ("no clear change", [])
    assert (verdict["gain"]["metric"], verdict["gain"]["adapted"]) == ("background_IoU", 100)


def test_source_images_with_no_object_give_no_source_score():
    on_source = [*zip(EMPTY, EMPTY, strict=True)]
    verdict = verdict_of(masks((1, 0, 8)), EMPTY, DISCS, on_source=on_source)
    assert (verdict["status"], verdict["source_score"]) == ("improved", None)


def test_a_baseline_that_trained_on_target_labels_is_not_called_source_only():
    def said():
        verdict = verdict_of(DISCS, EMPTY, DISCS)
        return " ".join([*explain(verdict), choose(verdict)["because"]])

    assert said().count("the source-only model's 0.0") == 2
    write_json(Path("results.json"), {"labelled_target_images": 3})
    assert said().count("the baseline's 0.0") == 2 and "source-only" not in said()


def ious(*scores):
    return {"per_class": dict(zip(THREE, scores, strict=True))}


@pytest.mark.parametrize(
    ("own", "teacher", "is_short"),
    [
        (None, dict(agreement=85), False),
        (None, dict(agreement=30), True),
        (ious(95, 40, None), dict(agreement=85, metrics=ious(99, 90, 0)), True),
        (ious(95, 85, 0), dict(agreement=30, metrics=ious(99, 90, None)), False),
        (ious(60, 0, None), dict(agreement=30, metrics=ious(100, None, None)), True),
    ],
)
def test_labels_with_objects_decide_on_a_student_and_otherwise_agreement(own, teacher, is_short):
    results = dict(task="segmentation", metrics=own, teacher=teacher)
    assert (shortfall(results) is not None) == is_short

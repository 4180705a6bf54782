"""mIoU, and `mmuda score` with files as people have them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from mmseg.evaluation import IoUMetric
from PIL import Image
from stand_ins import save

from mmuda.apis.score import score
from mmuda.evaluation.confusion import iou_scores
from mmuda.evaluation.metric import MeanIoU
from mmuda.io.classes_file import read_classes
from mmuda.utils.errors import UserError


@pytest.mark.parametrize("seed", range(3))
def test_miou_equals_mmsegs(seed):
    rng = np.random.default_rng(seed)
    samples = []
    for size in ((1, 30, 40), (1, 17, 9)):
        # Class 4 is only predicted, and class 5 never occurs.
        labels = rng.choice([0, 1, 2, 3, 255], size, p=[0.5, 0.2, 0.1, 0.05, 0.15])
        predicted = np.where(rng.random(size) < 0.6, labels % 5, rng.integers(5, size=size))
        masks = dict(gt_sem_seg=labels, pred_sem_seg=predicted)
        samples.append({key: dict(data=torch.tensor(mask)) for key, mask in masks.items()})
    scores = []
    for metric in (MeanIoU(), IoUMetric()):
        metric.dataset_meta = dict(classes=list("abcdef"))
        metric.process({}, samples)
        scores.append(metric.compute_metrics(metric.results))
    ours, theirs = scores
    assert ours["mIoU"] == pytest.approx(theirs["mIoU"], abs=0.005)
    assert (ours["per_class"]["e"], ours["per_class"]["f"]) == (0, None)


PREDICTED = np.array([[0, 0, 1, 1, 1, 0]])
TRUTH = np.array([[0, 1, 1, 1, 0, 0]])


def scored(truth=TRUTH, classes="road\ncar\n", predicted=PREDICTED, palette=False, **arguments):
    save(Path("predictions/city/a.png"), predicted)
    save(Path("labels/city/a.png"), truth, palette)
    Path("classes.txt").write_text(classes)
    return score("predictions", "labels", "classes.txt", **arguments)


@pytest.mark.parametrize(
    "form",
    [
        {},
        dict(palette=True),
        dict(truth=np.dstack(3 * [TRUTH])),
        dict(truth=255 * TRUTH),
        dict(truth=7 + 19 * TRUTH, classes="road 7\ncar 26"),
        dict(truth=np.array([[9, 8, 7], [0, 0, 142]])[TRUTH], classes="road 9 8 7\ncar 0 0 142"),
        dict(truth=np.c_[TRUTH, 255], predicted=np.c_[PREDICTED, 1]),
        dict(truth=np.c_[TRUTH, 11], predicted=np.c_[PREDICTED, 1], ignore=[11]),
    ],
    ids=["grey", "palette", "three channels", "0 and 255", "values", "colours", "255", "--ignore"],
)
def test_every_form_of_mask_scores_the_same(form):
    dice = pytest.approx(200 / 3)
    assert scored(**form) == {
        "mIoU": 50,
        "per_class": {"road": 50, "car": 50},
        "per_class_dice": {"road": dice, "car": dice},
        "foreground_IoU": 50,
        "foreground_Dice": dice,
    }


def test_16_bit_masks():
    scored()
    Image.fromarray((1000 * TRUTH).astype(np.uint16)).save("labels/city/a.png")
    Path("classes.txt").write_text("road 0\ncar 1000")
    assert score("predictions", "labels", "classes.txt")["mIoU"] == 50


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (dict(truth=11 * TRUTH), r"a\.png has the value 11"),
        (dict(predicted=2 * PREDICTED), "the prediction has the value 2"),
        (dict(predicted=PREDICTED[:, 1:]), "prediction is 5×1 and the label 6×1"),
        (dict(truth=255 * TRUTH, classes="a\nb\nc"), "only 0 and 255"),
        (dict(truth=np.array([[9, 8, 7], [0, 0, 142]])[TRUTH]), "is a colour image"),
    ],
)
def test_wrong_masks_are_named(form, message):
    with pytest.raises(UserError, match=message):
        scored(**form)


def test_masks_must_pair_up_and_be_lossless():
    scored()
    save(Path("labels/town/a.jpg"), TRUTH)
    with pytest.raises(UserError, match="1 in labels have no partner in predictions: town/a"):
        score("predictions", "labels", "classes.txt")
    save(Path("predictions/town/a.png"), PREDICTED)
    with pytest.raises(UserError, match="is a JPEG"):
        score("predictions", "labels", "classes.txt")


def classes_from(content):
    Path("classes").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_classes(Path("classes"))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("road\ntraffic light", None),
        ("\ufeffroad \r\n\r\ntraffic light\r\n\r\n", None),
        ("road\rtraffic light\r", None),
        ("name\nroad\ntraffic light\n", None),
        ("road 7\ntraffic light\t19\n", [7, 19]),
        ("7: road\n19: traffic light\n", [7, 19]),
        ('Our classes,\nID,Name\n7,road\n19,"traffic light"\n,\n', [7, 19]),
        ("name,value\nroad,7\ntraffic light,19\nTotal,26\n", [7, 19]),
        ("name;value;note\nroad;7;\ntraffic light;19;small, thin\n", [7, 19]),
    ],
)
def test_classes_files_as_they_are_saved(text, values):
    classes = classes_from(text)
    assert (classes.names, classes.values) == (["road", "traffic light"], values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("road 7\ncar\n", "line 1: cannot tell the name from the value"),
        ("road\nroad\n", "name road more than once"),
        ("road 1\ncar 1\n", "value 1 more than once"),
        ("road 1 2\ncar 3 4\n", "cannot tell"),
        ("road, car, sky", "several cells"),
        ("road\n", "lists 1 class\\."),
        ("road 0 0 0\ncar 0 0 256", "line 2: .* outside 0 to 255"),
        ("chaussée\nciel".encode("cp1252"), "not UTF-8"),
        ("road\ncar".encode("utf-16"), "not UTF-8"),
    ],
)
def test_ambiguous_classes_files_are_refused(content, message):
    with pytest.raises(UserError, match=message):
        classes_from(content)


def test_the_metric_keeps_one_matrix_however_many_images():
    metric = MeanIoU()
    metric.dataset_meta = {"classes": ["a", "b"]}
    for guess in (0, 0, 0, 1):
        masks = {"pred_sem_seg": [[[guess, 1]]], "gt_sem_seg": [[[0, 1]]]}
        metric.process(None, [{key: {"data": torch.tensor(v)} for key, v in masks.items()}])
    assert [m.tolist() for sums in metric.results for m in sums.values()] == [[[3, 1], [0, 4]]]
    assert metric.evaluate(4)["per_class"] == {"a": 75, "b": 80}


def test_the_foreground_is_every_class_but_the_background():
    confusion = np.array([[6, 2, 0], [0, 9, 0], [0, 3, 1]])
    scores = iou_scores(confusion, ["cat", "Background", "dog"])
    assert scores["foreground_IoU"] == (75 + 25) / 2
    assert scores["foreground_Dice"] == pytest.approx(100 * (12 / 14 + 2 / 5) / 2)
    assert iou_scores(np.array([[9, 0], [0, 0]]), ["ground", "crack"])["foreground_IoU"] is None

"""Objects that touch: their rims are learnt, they come apart, and they are scored."""

import json
from pathlib import Path

import discs
import numpy as np
import pytest
import torch
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from PIL import Image
from scipy import ndimage
from skimage.measure import label
from stand_ins import save

import mmuda
from mmuda.deploy.objects import splitting
from mmuda.deploy.objects.numbering import Numbering, number_objects
from mmuda.evaluation.object_scores import ObjectScores
from mmuda.io.shape_labels import rims
from mmuda.io.shapes import Shapes
from mmuda.io.tables import read_csv
from mmuda.planner import announcement, new_run
from mmuda.runs.results import read_results
from mmuda.utils.errors import UserError
from mmuda.utils.label_table import LabelTable

RIMS = LabelTable(2, [(1, 3)], 0)


def checked(data, **changes):
    findings = mmuda.check(**data | changes)
    assert not findings.problems
    return findings


def test_a_rim_lies_inside_its_object_and_leaves_it_a_core():
    numbers = np.zeros((40, 60), int)
    numbers[:20, 5:25], numbers[:20, 25:45], numbers[30:33, 5:8], numbers[38, 5:20] = 7, 9, 2, 3
    rim = rims(numbers)
    assert np.flatnonzero(rim[0]).tolist() == [5, 6, 7, *range(22, 28), 42, 43, 44]
    assert not rim[numbers == 0].any()
    assert label((numbers > 0) & ~rim).max() == 4


@pytest.mark.parametrize("step", [1, 7, 200])
def test_objects_come_apart_in_strips_as_in_the_whole(monkeypatch, step):
    numbers = np.vstack([discs.cells(seed)[1] for seed in range(4)])
    numbers[2:4, 40:44] = 9
    ids, rim = (numbers > 0).astype(np.uint8), np.uint8(255) * (rims(numbers) | (numbers == 9))
    whole, true = number_objects(ids, [1], rim), label(numbers)
    assert whole.max() == true.max() == 17  # One has no core.
    assert np.array_equal(whole > 0, true > 0)
    assert all(np.bincount(whole[true == n]).max() > 0.9 * (true == n).sum() for n in range(1, 18))
    monkeypatch.setattr(splitting, "_AT_ONCE", 10 * discs.SIDE)
    monkeypatch.setattr(splitting, "_MARGIN", 16 * discs.SIDE)
    blocks = [(ids[top : top + step], rim[top : top + step]) for top in range(0, len(ids), step)]
    assert not (np.vstack([*Numbering(blocks, [1], [1]).labels(blocks)]) != whole).sum()


def test_f1_counts_pairs_that_overlap_by_over_half_and_leaves_out_unlabelled_places():
    true, found = np.zeros((2, 10, 60), np.uint8)
    true[2:6, 0:8], true[2:6, 10:18], true[2:6, 20:28], true[2:6, 30:38] = 1, 2, 3, 4
    found[2:6, 0:8] = found[2:6, 10:15] = found[2:6, 20:23] = found[2:6, 50:58] = 1
    ids, sample = (true > 0).astype(np.uint8), SegDataSample()
    ids[:, 45:] = 255
    sample.gt_sem_seg, sample.pred_sem_seg = (
        PixelData(data=torch.from_numpy(own)[None]) for own in (ids, found)
    )
    scores = ObjectScores([1], ())
    scores.add(sample, Shapes(ids))
    assert not scores.metrics()
    scores = ObjectScores([1], ())
    scores.add(sample, Shapes(ids, {1: true}))
    assert scores.metrics() == {"object_F1": 200 * 2 / 7, "object_count_error": 25}


def test_rims_are_learnt_only_where_numbered_objects_touch():
    data = discs.numbered_cells()
    findings = checked(data)
    assert findings.reading.table == RIMS
    assert "100% of cell. So the model also learns each object's rim" in findings.summary()
    assert not checked(data, flat_masks=True).reading.table
    colours = np.array([(0, 0, 0), (9, 0, 0), (9, 0, 70), (9, 80, 0), (0, 0, 5)])
    masks = {
        "in colours": (lambda own: colours[own], RIMS),
        "binary": (lambda own: 255 * (own > 0), None),
        "blurred": (lambda own: ndimage.gaussian_filter(255 * (own > 0), 1), None),
        "apart": (lambda own: own * ~rims(own), None),
    }
    for name, (change, table) in masks.items():
        for number in range(6):
            save(Path(name, f"{number}.png"), change(discs.cells(number)[1]))
        assert checked(data, source_masks=name).reading.table == table, name
    shapes = {f"{n}.png": [("cell", discs.cells(n)[1] == i) for i in (1, 2)] for n in range(6)}
    discs.write_coco("cells.json", shapes, ["background", "cell"])
    assert checked(data, source_masks="cells.json").reading.table == RIMS
    Path("classes.txt").write_text("background 0\ncell 1..2000")
    assert checked(data, mask_threshold=None).reading.table == RIMS
    warnings = checked(data, mask_threshold=None, target_masks="binary", ignore=[7]).warnings
    assert "masks of the labelled target do not number their objects" in " ".join(warnings)


def test_the_plan_differs_from_that_of_flat_masks_only_in_its_labels(monkeypatch):
    likeness = {"as it is": 0.1, "grey": 0.1, "inverted": 0.9}
    monkeypatch.setattr(new_run, "likeness_of_looks", lambda _: likeness)
    data = discs.numbered_cells() | dict(plan_only=True, pretrained="none", device="cpu")
    monkeypatch.setattr(announcement, "estimate_minutes", lambda *_: 1)
    ours, flat = (mmuda.adapt(out=str(own), flat_masks=own, **data) for own in (False, True))
    assert ours["backbone"] == "dinov2-s-native"
    assert "inverts every image" in ours["reasons"]["look"]
    assert {key for key in ours if ours[key] != flat[key]} == {"model", "reasons"}
    assert LabelTable.of(ours["model"]).labels == RIMS.labels
    assert "learns no rims" in flat["reasons"]["objects"]


def test_a_network_learns_to_count_cells_that_touch(capsys):
    data = discs.numbered_cells()
    metrics = mmuda.adapt(out="run", iters=80, **data, **discs.TINY)["metrics"]
    assert list(metrics["per_class"]) == ["background", "cell"]
    assert metrics["foreground_IoU"] > 85
    assert metrics["object_F1"] > 90 > 30 > metrics["components_F1"]
    assert metrics["object_count_error"] < 10 < 40 < metrics["components_count_error"]
    assert read_results(Path("run/source_only"))["metrics"]["object_F1"] > 90
    assert "As connected components: F1" in capsys.readouterr().out
    assert "object F1" in Path("run/report.html").read_text("utf-8")

    mmuda.predict("run", "val", "out", objects=True, tile=(48, 32))
    assert np.unique(Image.open("out/masks/0.png")).tolist() == [0, 1]
    assert [row["count"] for row in read_csv(Path("out/summary.csv"))] == ["4"] * 6
    model = mmuda.load("run")
    assert (model.classes, len(model.objects("val/0.png"))) == (["background", "cell"], 4)
    with pytest.raises(UserError, match="no rims"):
        mmuda.export("run", "stock")

    mmuda.suggest("run", 2, "round", format="labelme")
    for file in Path("round/images").glob("*.json"):
        assert [shape["label"] for shape in json.loads(file.read_text())["shapes"]] == ["cell"] * 4
    labels = dict(from_run="run", target_masks="round/images", iters=30, baseline=False)
    with pytest.raises(UserError, match="untouched"):
        mmuda.adapt(out="run2", **labels)
    assert mmuda.adapt(out="run2", trust_guesses=True, **labels)["metrics"]["object_F1"] > 90

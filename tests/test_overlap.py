"""Classes that overlap: each keeps all its pixels, in training, in scores and in masks."""

import json
from pathlib import Path

import discs
import numpy as np
import pytest
import torch
from PIL import Image
from stand_ins import save

import mmuda
from mmuda.io.class_folders import folder_names
from mmuda.io.classes_file import ClassList
from mmuda.io.guess_formats import WRITERS, Guesses
from mmuda.io.mask_sets import find_masks
from mmuda.io.palettes import palette_for
from mmuda.io.shape_labels import label_map
from mmuda.io.shapes import Shapes, read_shapes
from mmuda.io.tables import read_csv
from mmuda.models.label_layer import LabelLayer
from mmuda.utils.errors import UserError
from mmuda.utils.label_table import LabelTable

CLASSES = ["background", "leaf", "spot"]
BOTH = LabelTable(3, [(2, 1)], 0)


def test_the_softmax_over_all_combinations_is_a_sigmoid_for_each_class():
    layer, outputs = LabelLayer(BOTH), torch.randn(2, 3, 5, 7)
    sigmoids, logits = (outputs[:, 1:] - outputs[:, :1]).sigmoid(), layer(outputs)
    torch.testing.assert_close(layer.probabilities(logits)[:, 1:], sigmoids)
    assert torch.equal(layer.layers(logits)[:, 1:], sigmoids > 0.5)


@pytest.mark.parametrize("format", ["masks", "labelme", "coco", "yolo", "label-studio", "csv"])
def test_each_format_keeps_the_pixels_that_another_shape_covers(format):
    pixels, true = discs.leaves(0)
    name, shapes = Path("a.png"), Shapes.of_layers({1: true["leaf"], 2: true["spot"]}, 0)
    save("images" / name, pixels)
    if format == "csv":
        starts = {label: np.flatnonzero(own.T) + 1 for label, own in true.items()}
        rows = [f"a.png,{label},{' 1 '.join(map(str, own))} 1\n" for label, own in starts.items()]
        (place := Path("codes.csv")).write_text("".join(["ImageId,ClassId,EncodedPixels\n", *rows]))
    else:
        about = CLASSES, palette_for(CLASSES), None, {name: shapes}, [1, 2]
        place = WRITERS[format](Guesses(Path(), {name: shapes.ids}, *about))
    mask = find_masks(Path("images"), [name], place, ClassList(CLASSES), ()).masks[name]
    labels = label_map(read_shapes(mask.format, mask.path), BOTH)
    assert np.array_equal(labels, true["leaf"] + 2 * true["spot"])


def test_a_shape_of_the_background_or_of_no_class_cuts_a_hole():
    def box(label, first, last, group=None):
        points = [[first, 0], [last, 3]]
        return dict(label=label, points=points, shape_type="rectangle", group_id=group)

    boxes = [box("leaf", 0, 3, 1), box("leaf", 4, 7, 1), box("spot", 2, 9)]
    boxes += [box("_background_", 3, 3), box("__ignore__", 5, 5)]
    content = dict(shapes=boxes, imagePath="a.png", imageWidth=12, imageHeight=4)
    save(Path("a.png"), np.zeros((4, 12)))
    Path("a.json").write_text(json.dumps(content))
    (mask,) = find_masks(Path(), [Path("a.png")], Path(), ClassList(CLASSES), ()).masks.values()
    shapes = read_shapes(mask.format, mask.path)
    assert label_map(shapes, BOTH)[1].tolist() == [1, 1, 3, 0, 3, 255, 3, 3, 2, 2, 0, 0]
    assert shapes.numbers[1].max() == 1


def test_check_says_which_reading_it_took():
    data = discs.layered_leaves()
    findings = mmuda.check(**data)
    assert (findings.problems, findings.reading.table) == ([], BOTH)
    assert "So each class gets a sigmoid" in findings.summary()
    whole = np.mean([discs.leaves(number)[1]["leaf"] for number in range(6)])
    assert findings.shares["source"]["leaf"] == pytest.approx(whole)
    flat = mmuda.check(**data, flat_masks=True)
    assert (flat.reading.table, flat.warnings) == (None, [])
    assert "--flat-masks is given, so each pixel counts only" in flat.summary()

    for number in range(6):
        save(Path("flat", f"{number}.png"), discs.leaves(200 + number)[1]["leaf"])
    (problem,) = mmuda.check(**data | dict(val_masks="flat")).problems
    assert "6 masks of the val have one class for each pixel" in problem
    (problem,) = mmuda.check(**data, model="nets:build").problems
    assert "--model is trained with one class for each pixel" in problem

    for number in range(6):
        leaf, spot = discs.leaves(number)[1].values()
        spot &= ~leaf | ~np.roll(leaf, 1, 0) & (np.arange(discs.SIDE) % 2 == 0)
        save(Path("source masks/spot", f"{number}.png"), spot)
    findings = mmuda.check(**data)
    assert not findings.reading.table
    assert "That is incidental" in findings.summary()
    assert "in the val. The model gives each pixel one class" in findings.warnings[0]


def test_cells_that_touch_keep_their_rims_under_another_class():
    data, shapes = discs.numbered_cells(), {}
    for number in range(6):
        numbers, stain = discs.cells(number)[1], discs.distances((13, 13)) < 6
        shapes[f"{number}.png"] = [*(("leaf", numbers == i) for i in (1, 2)), ("spot", stain)]
    discs.write_coco("both.json", shapes, CLASSES)
    table = mmuda.check(
        source="source", source_masks="both.json", target=data["target"]
    ).reading.table
    names = ["spot + leaf", "leaf + rim of leaf", "spot + leaf + rim of leaf"]
    assert (table.names(CLASSES), table.outputs) == ([*CLASSES, *names], 4)


def test_any_class_gets_a_folder_of_its_own():
    assert folder_names(["..", "a/b", "A:b", "é"]) == ["__", "a_b-1", "A_b-2", "é"]


def test_a_network_learns_the_leaf_under_a_spot(capsys):
    data = discs.layered_leaves()
    results = mmuda.adapt(out="run", iters=60, baseline=False, **data, **discs.TINY)
    scores = results["metrics"]["per_class"]
    assert list(scores) == CLASSES
    assert min(scores.values()) > 90

    mmuda.predict("run", "val", "out", objects=True)
    masks = {name: np.array(Image.open(f"out/masks/{name}/0.png")) for name in CLASSES[1:]}
    true = discs.leaves(200)[1]
    assert (masks["leaf"] & masks["spot"])[true["leaf"] & true["spot"]].mean() > 0.9
    rows = [row for row in read_csv(Path("out/summary.csv")) if row["path"] == "0.png"]
    assert {row["class"]: int(row["area"]) for row in rows} == {
        n: m.sum() for n, m in masks.items()
    }
    assert np.array_equal(np.array(Image.open("out/objects/leaf/0.png")) > 0, masks["leaf"])
    again = mmuda.score("out/masks", "val masks", "classes.txt")
    assert again["per_class"] == pytest.approx(scores, abs=0.1)
    assert results["verdict"]["source_score"] > 90
    model = mmuda.load("run")
    assert np.array_equal(model("val/0.png")[1:], [*masks.values()])
    assert {row["class"] for row in model.objects("val/0.png")} == {"leaf", "spot"}
    with pytest.raises(UserError, match="untouched"):
        mmuda.judge("run", "val", "out/masks")

    mmuda.export("run", "model.onnx")
    assert (mmuda.load("model.onnx")("val/0.png") == model("val/0.png")).mean() > 0.999
    with pytest.raises(UserError, match="give --format coco"):
        mmuda.suggest("run", 2, "round", format="cvat")
    assert not Path("round").exists()
    save(Path("source masks/leaf/0.png"), discs.leaves(0)[1]["leaf"] & ~discs.leaves(0)[1]["spot"])
    with pytest.raises(UserError, match="The labels of these have changed"):
        mmuda.adapt(out="run", resume=True)

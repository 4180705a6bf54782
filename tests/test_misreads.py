"""Labels, lists and folders that could be misread give the right classes, or a message."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as run_lengths
from stand_ins import photo, save

from mmuda import check
from mmuda.files import list_files
from mmuda.io.classes_file import read_classes
from mmuda.io.coco_shapes import CocoMask
from mmuda.io.names import match_names
from mmuda.utils.errors import UserError

NAMES = ["background", "car", "road"]


def classes_in(text, name="classes.txt"):
    Path(name).write_text(text, "utf-8")
    return read_classes(Path(name))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "__ignore__\nbackground\ncar\nroad"),
        ("a.csv", "Labels\nbackground\ncar\nroad"),
        ("a.csv", "Class names\nbackground\ncar\nroad"),
        ("a.csv", "Classes\nid,name\n0,background\n1,car\n2,road"),
        ("a.csv", ",name\n0,background\n1,car\n2,road"),
        ("a.csv", ",0\n0,background\n1,car\n2,road"),
        ("a.txt", "- background\n- car\n- road"),
        ("a.txt", "0. background\n1. car\n2. road"),
        ("a.txt", "background -> 0 # nothing\ncar -> 1\nroad - 2"),
        ("a.json", json.dumps(NAMES)),
        ("dataset.json", '{"name": "x", "labels": {"car": 1, "background": 0, "road": 2}}'),
        ("data.yaml", "path: .\nnames:\n  0: background\n  1: car\n  2: road"),
    ],
)
def test_headers_and_marks_are_no_classes(name, text):
    classes = classes_in(text, name)
    assert (classes.names, classes.values or [0, 1, 2]) == (NAMES, [0, 1, 2])


def test_colours_in_hexadecimal():
    for text in ("sky #0000ff\ncar #FF8000", "name,colour\nsky,#0000ff\ncar,#FF8000"):
        assert classes_in(text).colours == [(0, 0, 255), (255, 128, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label\ncar\nroad", "line 1: 'label' could be a header or a class"),
        ("1. car\n2. road", "could count the lines or be the masks' values"),
        (",name\n0,ground\n5,sky", "first column has no title"),
    ],
)
def test_doubtful_lines_are_named(text, message):
    with pytest.raises(UserError, match=message):
        classes_in(text)


def listed(text):
    for name in "abcd":
        photo(Path(f"photos/{name}.jpg"))
    Path("photos/list.csv").write_text(text, "utf-8")
    return check(source="photos/list.csv", target="photos")


@pytest.mark.parametrize(
    "labels", [["-1", "0", "1"], ["A", "a"], ["B", "B+", "B-"], ["1 2", "1-2"], ["CO", "Co"]]
)
def test_labels_that_differ_in_a_sign_or_a_short_codes_case_stay_apart(labels):
    findings = listed(
        "\n".join(f"{n}.jpg,{label}" for n, label in zip("abc", labels, strict=False))
    )
    assert findings.shares["source"] == dict.fromkeys(labels, 1 / len(labels))
    assert findings.classes == labels


def test_spellings_that_are_merged_are_named():
    findings = listed("a.jpg,Desk lamp\nb.jpg,desk_lamp\nc.jpg,pen")
    assert findings.classes == ["Desk lamp", "pen"]
    assert "'Desk lamp', 'desk_lamp' are read as one class" in findings.warnings[0]
    assert (
        "one class or several" in listed("a.jpg,black bird\nb.jpg,blackbird\nc.jpg,x").problems[0]
    )
    matched = match_names(["tv", "a", "B", "alarm clock"], ["TV", "A", "B-", "Alarm_Clock"])
    assert matched == {"tv": 0, "a": None, "B": None, "alarm clock": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\nx.heic,bird\na.jpg,cat\nb.jpg,dog", "line 2"),
        ("x.heic,bird\na.jpg,cat\nb.jpg,dog", "line 1"),
        ("img001,bird\na.jpg,cat\nb.jpg,dog", "line 1"),
        ("whiskers,cat\na.jpg,cat\nb.jpg,dog", "line 1"),
        ("filename,cat,dog\na.jpg,1,\nb.jpg,,1", "line 2"),
        ("a.jpg,cat\nb.jpg,dog\nc.jpg,NaN", "line 3: NaN usually marks a missing label"),
        ("set.jpg files/a.jpg cat", "line 1"),
    ],
)
def test_no_row_of_a_list_vanishes(text, message):
    assert message in listed(text).problems[0]


def test_a_list_with_spaces_and_more_columns():
    assert listed("path label split\na.jpg cat train\nb.jpg dog test").classes == ["cat", "dog"]


SQUARE = [[2, 2, 12, 2, 12, 12, 2, 12]]


def coco(names=("car",), files=("a.jpg",), shapes=(SQUARE,), folder="", **changes):
    for file in files:
        photo(Path("images", folder, Path(file).name))
    content = {
        "images": [dict(id=n, file_name=f, height=24, width=38) for n, f in enumerate(files)],
        "categories": [dict(id=n, name=name) for n, name in enumerate(names, 1)],
        "annotations": [
            dict(id=n, image_id=0, category_id=n, segmentation=s) for n, s in enumerate(shapes, 1)
        ],
    }
    Path("coco.json").write_text(json.dumps(content | changes))
    return check(source="images", source_masks="coco.json", target="images")


def test_coco_categories_that_look_alike_stay_apart():
    findings = coco(["A", "A-"], shapes=[SQUARE, [[20, 2, 25, 2, 25, 12, 20, 12]]])
    assert [round(share * 24 * 38) for share in findings.shares["source"].values()] == [
        762,
        100,
        50,
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            dict(images=[dict(id=0, file_name=f, height=24, width=38) for f in "ab"]),
            "id 0 to several images",
        ),
        (dict(categories=[dict(id=1, name=name) for name in "ab"]), "id 1 to several categories"),
        (dict(shapes=[[[0.1, 0.1, 0.5, 0.1, 0.5, 0.5]]]), "coordinates run from 0 to 1"),
        (dict(files=["val2017/a.jpg"], folder="train2017"), "of different splits"),
        (dict(shapes=[dict(size=[24, 38], counts="55")]), "runs do not add up"),
    ],
)
def test_coco_files_that_would_be_misread_are_refused(arguments, message):
    assert message in coco(**arguments).problems[0]


def test_coco_images_with_no_annotation_and_an_unused_parent_are_named():
    categories = [dict(id=0, name="things"), dict(id=1, name="car", supercategory="things")]
    findings = coco(files=["a.jpg", "b.jpg", "c.jpg"], categories=categories)
    assert findings.classes == ["background", "car"]
    parent, empty = findings.warnings
    assert "things has no annotation and is the parent" in parent
    assert "2 of 3 images have no annotation (b.jpg, c.jpg)" in empty and "as background" in empty


def test_coco_shapes_are_pycocotools_own_without_decoding_each(monkeypatch):
    rng, size = np.random.default_rng(0), (300, 410)
    polygons = [[rng.uniform(0, rng.integers(20, 400), 10).tolist()] for _ in range(30)]
    codes = [run_lengths.merge(run_lengths.frPyObjects(p, *size)) for p in polygons]
    expected = np.zeros(size, np.uint8)
    for index in np.argsort(-run_lengths.area(codes).astype(int), kind="stable"):
        expected[run_lengths.decode(codes[index]) > 0] = 1 + index
    monkeypatch.delattr(run_lengths, "decode")
    for shapes in (polygons, [code | {"counts": code["counts"].decode()} for code in codes]):
        mask = CocoMask("a", size, [(n, n, shape) for n, shape in enumerate(shapes, 1)], 0)
        assert np.array_equal(mask.read("coco.json"), expected)


@pytest.mark.parametrize(
    ("turn", "mask_turn", "refused"), [(3, 1, True), (6, 1, True), (6, 6, False)]
)
def test_a_mask_that_lacks_its_images_exif_turn(turn, mask_turn, refused):
    Path("classes.txt").write_text("a\nb")
    for name, tag in (("images/a.jpg", turn), ("masks/a.png", mask_turn)):
        exif, path = Image.Exif(), save(Path(name), np.tri(16))
        exif[0x0112] = tag
        Image.open(path).copy().save(path, exif=exif)
    findings = check(source="images", source_masks="masks", classes="classes.txt", target="images")
    assert any("has an EXIF rotation" in problem for problem in findings.problems) == refused


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["images", "labels"], "--source-masks seems to be missing"),
        (["test", "train"], "data/train; if they are classes"),
        (["car", "train"], None),
        (["mask", "no mask"], None),
    ],
)
def test_folders_that_are_no_classes(names, message):
    for name in names:
        photo(Path("data", name, "a.png"))
    problems = check(source="data", target="data").problems
    assert [message in problem for problem in problems] == [True] * bool(message)


@pytest.mark.parametrize(
    ("name", "cure"),
    [("task-1-annotation-1-by-1-tag-b-0.png", 'again as "JSON"'), ("x.png", "--mask-pattern")],
)
def test_a_labelling_tools_own_files_are_recognised(name, cure):
    Path("classes.txt").write_text("a\nb")
    photo(Path("images/a.png"))
    save(Path("masks/x.png"), np.tri(16)).rename(Path("masks", name))
    findings = check(source="images", source_masks="masks", classes="classes.txt", target="images")
    assert [cure in problem for problem in findings.problems] == [True]


def test_an_unreadable_folder_is_named_and_a_looping_link_is_not_followed(monkeypatch):
    photo(Path("data/cat/a.png"))
    Path("data/cat/back").symlink_to(Path("data").resolve())
    assert list_files(Path("data"), (".png",)) == [Path("cat/a.png")]
    scandir = os.scandir

    def refusing(path):  # Root may read any folder, so its permissions cannot do this.
        if str(path).endswith("cat"):
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(UserError, match="Cannot read the folder data/cat: Permission denied"):
        list_files(Path("data"), (".png",))

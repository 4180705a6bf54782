"""Masks go out to each labelling tool's files, and such files come back in."""

import base64
import io
import json
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from stand_ins import save

import mmuda
from mmuda.io.classes_file import ClassList
from mmuda.io.guess_formats import WRITERS, Guesses
from mmuda.io.mask_sets import find_masks
from mmuda.io.palettes import palette_for
from mmuda.utils.errors import UserError

CLASSES = ["background", "cat", 'dog\'s "toy" <é>']
SIZE = (20, 30)


def read(place, classes=CLASSES, names=("a.png",)):
    for name in names:
        if not Path("images", name).exists():
            save(Path("images", name), np.indices(SIZE).sum(0))
    found = find_masks(Path("images"), [*map(Path, names)], Path(place), ClassList(classes), ())
    return {name.as_posix(): mask.read() for name, mask in found.masks.items()}


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")


def awkward_masks():
    """Noise has single pixels, thin lines, nested holes and parts that touch at a corner."""
    rng = np.random.default_rng(0)
    masks = [rng.choice(3, SIZE, p=p) for p in ([0.3, 0.4, 0.3], [0.1, 0.8, 0.1], [0.8, 0.1, 0.1])]
    masks += [cv2.blur(rng.random((3, *SIZE)).T, (n, n)).T.argmax(0) for n in (2, 3, 5)]
    masks += [np.zeros(SIZE), np.ones(SIZE), np.eye(*SIZE), np.hypot(*np.indices(SIZE) - 9) % 3]
    return {f"sub dir/ü {n}.png": mask.astype(np.uint8) for n, mask in enumerate(masks)}


@pytest.mark.parametrize("classes", [CLASSES, ["road", "Background", "car"], ["a", "b", "c"]])
@pytest.mark.parametrize("form", WRITERS)
def test_a_mask_comes_back_as_it_went_out(form, classes):
    masks = awkward_masks()
    for name in masks:
        save(Path("out/images", name), np.zeros((*SIZE, 3)))
    guesses = {Path(name): mask for name, mask in masks.items()}
    place = WRITERS[form](Guesses(Path("out"), guesses, classes, palette_for(classes)))
    np.testing.assert_equal(read(place, classes, list(masks)), masks)


def labelme(shapes, **changes):
    content = dict(version="5.4.1", flags={}, imagePath="..\\images\\a.png", imageData=None)
    shapes = [dict(label=label, shape_type=kind, points=points) for label, kind, points in shapes]
    return content | dict(shapes=shapes, imageHeight=20, imageWidth=30) | changes


def test_labelme_shapes_are_painted_in_their_order():
    stencil = io.BytesIO()
    Image.fromarray(np.eye(3, dtype=np.uint8)).save(stencil, "png")
    content = labelme(
        [
            ("Cat", "rectangle", [[9, 9], [0, 0]]),
            ("_background_", "polygon", [[2, 2], [4, 2], [4, 4], [2, 4]]),
            ("__ignore__", "circle", [[20, 5], [20, 7]]),
            ("cat", "mask", [[20, 15], [22, 17]]),
        ]
    )
    content["shapes"][-1]["mask"] = base64.b64encode(stencil.getvalue()).decode()
    write("masks/a.json", "\ufeff" + json.dumps(content))
    expected = np.zeros(SIZE, np.uint8)
    expected[:10, :10], expected[2:5, 2:5], expected[15:18, 20:23] = 1, 0, np.eye(3)
    expected[3:8, 18:23] = 255
    expected[[3, 3, 7, 7], [18, 22, 18, 22]] = 0
    np.testing.assert_equal(read("masks")["a.png"], expected)


def test_a_partial_labelme_file_leaves_the_rest_unlabelled():
    write("masks/a.json", labelme([("cat", "line", [[0, 5], [29, 5]])], flags={"partial": True}))
    mask = read("masks")["a.png"]
    assert (mask[2:9] == 1).all() and (mask[12:] == 255).all()


def test_copies_of_images_beside_labelme_files_are_not_masks():
    write("copies/a.json", labelme([("cat", "rectangle", [[0, 0], [1, 1]])], imagePath="a.png"))
    for name in ("a.png", "skipped.png"):
        save(Path("copies", name), np.ones(SIZE))
    found = read("copies", names=("a.png", "skipped.png"))
    assert {name: mask.sum() for name, mask in found.items()} == {"a.png": 4}


SQUARE = "0.11 0.11 0.49 0.11 0.49 0.49 0.11 0.49"


@pytest.mark.parametrize(("names", "expected"), [(None, 2), ("names: [dog, cat]", 1)])
def test_yolo_numbers_follow_its_yaml_file_or_else_skip_the_background(names, expected):
    write("train/labels/a.txt", f"1 {SQUARE}\r\n\r\n0 0 0 1 0 1 1 0 1\r\n")
    write("train/labels/classes.txt", "cat\ndog")
    if names:
        write("data.yaml", names)
    mask = np.full(SIZE, 3 - expected)
    mask[2:10, 3:15] = expected
    np.testing.assert_equal(read("train/labels", ["background", "cat", "dog"])["a.png"], mask)


def test_yolos_own_layout_is_a_source_with_a_background_added():
    write("data.yaml", "train: images\nnames:\n  0: crack")
    write("labels/a.txt", f"0 {SQUARE}")
    save(Path("images/a.png"), np.indices(SIZE).sum(0))
    places = dict(source="images", source_masks="labels", classes="data.yaml", target="images")
    findings = mmuda.check(**places, target_masks="labels")
    assert not findings.problems
    shares = {"background": 0.84, "crack": 0.16}
    assert findings.shares == {"source": shares, "labelled_target": shares}


@pytest.mark.parametrize("place", ["export", "export/SegmentationClass"])
def test_cvats_colours_are_matched_by_name(place):
    lines = ["# label:color_rgb:parts:actions", "cat:250,0,9::", "background:0,0,0::"]
    write("export/labelmap.txt", "\n".join(lines))
    cats = np.tri(*SIZE, dtype=np.uint8)
    save(Path("export/SegmentationClass/a.png"), cats[..., None] * np.uint8([250, 0, 9]))
    save(Path("export/SegmentationObject/a.png"), np.zeros((*SIZE, 3)))
    np.testing.assert_equal(read(place)["a.png"], cats)


def test_cvat_gets_a_zip_file_in_its_layout():
    WRITERS["cvat"](Guesses(Path(), {Path("a.jpg"): np.ones(SIZE, np.uint8)}, CLASSES, []))
    with zipfile.ZipFile("cvat.zip") as archive:
        assert archive.read("ImageSets/Segmentation/default.txt").split() == [b"a"]
        assert {"labelmap.txt", "SegmentationClass/a.png"} <= set(archive.namelist())


def task(image, *annotations):
    return dict(id=1, data=dict(image=image), annotations=list(annotations))


def region(kind="brushlabels", **value):
    return dict(type=kind, original_height=2, original_width=3, value={kind: ["cat"], **value})


def test_label_studios_uploads_are_found_and_its_brush_is_decoded():
    # label-studio-sdk's `mask2rle` made this code of [[0, 255, 255], [255, 0, 0]].
    code = [0, 0, 0, 24, 57, 27, 252, 96, 22, 255, 231, 0, 0]
    done, skipped = dict(result=[region(rle=code)]), dict(result=[], was_cancelled=True)
    tasks = [task("/data/upload/3/0a1b2c3d-my_scan_2.png", skipped, done), task("b.png", skipped)]
    write("export.json", tasks)
    found = read("export.json", names=("my scan (2).png", "b.png"))
    np.testing.assert_equal(found, {"my scan (2).png": [[0, 1, 1], [1, 0, 0]]})


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("m/a.json", labelme([("cta", "polygon", [[0, 0]] * 3)]), "the label cta, which is none"),
        ("m/a.json", labelme([("cat", "cuboid", [[0, 0]] * 3)]), "'cuboid' is not read"),
        ("m/a.json", '{"shapes": [', "no usable LabelMe file"),
        ("m/a.json", labelme([], imageWidth=10**6, imageHeight=10**6), "160,000,000 pixels"),
        ("m/a.txt", "0 0.5 0.5 0.2 0.2", "line 1, has a box"),
        ("m/a.txt", "0 1 1 20 1 20 9", "pairs from 0 to 1"),
        ("m/a.txt", f"2 {SQUARE}", "has the class 2"),
        ("m.json", [dict(image="a.png", tag=[])], "JSON-MIN"),
        ("m.json", [task("a.png", dict(result=[]), dict(result=[]))], "2 annotations of a.png"),
        ("m.json", [task("a.png", dict(result=[region("rectanglelabels")]))], "rectanglelabels"),
        ("m.json", [task("a.png", dict(result=[region(rle=[255] * 9)]))], "not of its image's"),
    ],
)
def test_a_file_that_cannot_be_read_rightly_is_refused(file, content, message):
    write(file, content)
    with pytest.raises(UserError, match=message):
        read(file.partition("/")[0])

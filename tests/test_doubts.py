"""What would give a wrong result unless the user acts is read rightly, or stops the run."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasters
from PIL import Image
from stand_ins import save
from test_mask_meanings import COLOURS, IDS, PHOTO, THREE, checked

from mmuda import score
from mmuda.io.classes_file import read_classes
from mmuda.runs.guesses import GuessRecord
from mmuda.utils.errors import UserError

NAMES = THREE.split()


@pytest.fixture(autouse=True)
def _pair():
    save(Path("images/a.png"), PHOTO)
    save(Path("masks/a.png"), IDS)


@pytest.mark.parametrize(
    ("text", "is_refused"),
    [
        ("background\nplant\nPLANT", True),
        ("background 0\nfruit tree 1\nFruit_Tree 2", True),
        ("background 0\nplant 1\nplant. 2", True),
        ("background\nA\na", False),
        ("background\nblack bird\nblackbird", False),
    ],
)
def test_two_spellings_of_a_name_in_a_classes_file(text, is_refused):
    problems = checked(text).problems
    assert ["one class or several" in problem for problem in problems] == [True] * is_refused


@pytest.mark.parametrize("title", ["tomato greenhouse", "season2"])
def test_a_title_in_lower_case(title):
    assert "looks like a title" in checked(f"{title}\nsoil\nleaf\nfruit").problems[0]
    assert not checked(f"{title}\nleaf\nfruit").problems


def classes_in(content, name="classes.json"):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return read_classes(Path(name))


def test_a_name_is_the_same_however_its_accents_are_stored():
    listed = classes_in("soil\0 0\nbl\u00e9 1\nble\u0301 2", "classes.txt")
    assert (listed.names, listed.further) == (["soil", "bl\u00e9"], {2: 1})
    with pytest.raises(UserError, match="holds values, and no names"):
        classes_in("value\n0\n1", "classes.csv")


def test_records_and_viewers_label_files_list_classes():
    rows = [*zip((0, 3, 7), NAMES, strict=True)]
    for listed in (
        classes_in([dict(id=value, name=name) for value, name in rows]),
        classes_in("".join(f'  {v}  255 0 0  1 1 0  "{name}"\n' for v, name in rows), "snap.txt"),
        classes_in("".join(f"{v} {name} 128 174 128 255\n" for v, name in rows), "slicer.ctbl"),
    ):
        assert (listed.names, listed.values, listed.colours) == (NAMES, [0, 3, 7], None)
    rows = [*zip(NAMES, COLOURS.tolist(), strict=True)]
    for listed in (
        classes_in({name: f"#{bytes(colour).hex()}" for name, colour in rows}),
        classes_in({"classes": [dict(title=name, color=colour) for name, colour in rows]}),
    ):
        assert (listed.names, listed.colours) == (NAMES, [*map(tuple, COLOURS.tolist())])
    with pytest.raises(UserError, match="Keep only what the masks hold"):
        classes_in([dict(id=n, name=name, color=colour) for n, (name, colour) in enumerate(rows)])


def test_masks_among_the_targets_images_stop_the_run_and_photos_named_so_do_not():
    save(Path("target/images/a.png"), PHOTO)
    save(Path("target/masks/a.png"), PHOTO[::-1])
    findings = checked(target="target")
    assert not (findings.problems or findings.warnings)
    save(Path("target/masks/a.png"), IDS)
    assert "masks/a.png seems to be a mask" in checked(target="target").problems[0]


def scene(fill, dtype, bands):
    pixels = PHOTO[..., :bands].astype(dtype) + 900
    pixels[:, :6] = fill
    rasters.geotiff("scenes/a.tif", pixels)
    return dict(source="scenes", target="scenes")


@pytest.mark.parametrize(
    ("fill", "dtype", "bands"), [(65535, "u2", 3), (32767, "i2", 1), (-1, "f4", 1), (0, "f4", 3)]
)
def test_a_scenes_undeclared_fill_is_not_trained_on(fill, dtype, bands):
    findings = checked(**scene(fill, dtype, bands))
    assert not findings.problems and findings.shares["source"]["(unlabelled)"] == 0.2


def test_zero_in_a_scene_of_one_band_may_be_data():
    places = scene(0, "u2", 1)
    assert "If it is data, pass --nodata=nan" in checked(**places).problems[0]
    for nodata, unlabelled in ((0, 0.2), (np.nan, None)):
        findings = checked(**places, nodata=nodata)
        assert (findings.problems, findings.shares["source"].get("(unlabelled)")) == (
            [],
            unlabelled,
        )


def test_world_files_say_where_a_mask_lies():
    for file in ("images/a.pgw", "masks/a.pgw"):
        Path(file).write_text("2\n0\n0\n-2\n100\n100\n")
    assert not checked().problems
    Path("masks/a.pgw").write_text("2\n0\n0\n-2\n140\n100\n")
    assert "lies 20 pixels away" in checked().problems[0]


def test_score_refuses_two_spellings_too():
    Path("classes.txt").write_text("background\nplant\nPLANT")
    save(Path("predicted/a.png"), IDS)
    with pytest.raises(UserError, match="one class or several"):
        score("predicted", "masks", "classes.txt")


def test_a_target_mask_that_lacks_its_images_turn_is_refused_unless_it_was_suggested():
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(PHOTO).save(save(Path("target/t.png"), PHOTO), exif=exif)
    save(Path("round/masks/t.png"), IDS)
    places = dict(target="target", target_masks="round/masks")
    assert "has an EXIF rotation of 3" in checked(**places).problems[0]
    GuessRecord(Path("round"), suggested=True)
    findings = checked(**places)
    assert not (findings.problems or findings.warnings)


@pytest.mark.parametrize(
    ("name", "options", "is_lossy"),
    [
        ("a.webp", {}, True),
        ("a.webp", dict(lossless=True), False),
        ("a.avif", {}, True),
        ("a.tif", dict(compression="jpeg"), True),
        ("a.jp2", {}, False),
    ],
)
def test_masks_with_lossy_compression_are_refused(name, options, is_lossy):
    Path("masks/a.png").unlink()
    Image.fromarray(IDS).save(Path("masks", name), **options)
    findings = checked()
    assert ["alters values" in problem for problem in findings.problems] == [True] * is_lossy
    assert is_lossy or [*findings.shares["source"].values()] == [0.85, 0.1, 0.05]


def coco(file):
    shape = dict(image_id=1, category_id=1, segmentation=[[10, 2, 20, 2, 20, 8, 10, 8]])
    image = dict(id=1, file_name="a.png", height=20, width=30)
    content = dict(images=[image], categories=[dict(id=1, name="leaf")], annotations=[shape])
    Path(file).write_text(json.dumps(content))
    return file


def test_bg_names_the_background_of_drawn_shapes():
    shares = checked("leaf\nbg", source_masks=coco("shapes.json")).shares["source"]
    assert shares == {"leaf": 0.1, "bg": 0.9}


def test_the_coco_file_of_another_split_is_refused():
    save(Path("train/a.png"), PHOTO)
    assert "another split" in checked(source="train", source_masks=coco("val.json")).problems[0]
    assert not checked(source="train", source_masks=coco("train.json")).problems

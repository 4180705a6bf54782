"""Images, masks and lists as people have them give what clean ones give, or a message."""

import json
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from mmengine.registry import init_default_scope
from PIL import Image
from pycocotools import mask as run_lengths
from stand_ins import save

import mmuda
from mmuda import check
from mmuda.apis.score import score
from mmuda.cli import main
from mmuda.io.images import read_image
from mmuda.planner.data.inputs import Inputs
from mmuda.registry import DATASETS
from mmuda.utils.errors import UserError

RGB = np.random.default_rng(0).integers(256, size=(8, 12, 3), dtype=np.uint8)
GREY = np.dstack(3 * [RGB[..., 0]])
IDS = np.zeros((8, 12), np.uint8)
IDS[2:6, 3:9] = 1
COLOURS = np.array([[9, 8, 7], [0, 0, 142]], np.uint8)


@pytest.fixture(autouse=True)
def _our_registries():
    init_default_scope("mmuda")


def turned(pixels, path):
    """As a camera held on its side saves it."""
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(path, exif=exif)


@pytest.mark.parametrize(
    ("name", "write", "expected"),
    [
        ("grey.png", lambda p: save(p, GREY[..., 0]), GREY),
        ("rgba.png", lambda p: save(p, np.dstack([RGB, 255 + 0 * IDS])), RGB),
        ("cmyk.tif", lambda p: Image.fromarray(RGB).convert("CMYK").save(p), RGB),
        ("deep.png", lambda p: cv2.imwrite(p, RGB[..., ::-1].astype(np.uint16) * 257), RGB),
        ("deep.tif", lambda p: cv2.imwrite(p, RGB[..., ::-1].astype(np.uint16) * 257), RGB),
        ("deep grey.png", lambda p: cv2.imwrite(p, RGB[..., 0].astype(np.uint16) * 257), GREY),
        ("plain.TIFF", lambda p: save(p, RGB), RGB),
        ("small.webp", lambda p: Image.fromarray(RGB).save(p, lossless=True), RGB),
        ("turned.png", lambda p: turned(RGB, p), RGB),
        ("turned.tif", lambda p: turned(RGB, p), RGB),
    ],
)
def test_every_form_of_image_reads_the_same(name, write, expected):
    write(Path(name))
    assert np.array_equal(read_image(name), expected)


def test_jpegs_keep_their_colours_and_are_turned():
    halves = np.repeat(np.array([[[200, 30, 30], [30, 30, 200]]], np.uint8), 32, 1).repeat(16, 0)
    Image.fromarray(halves).convert("CMYK").save("cmyk.jpg", quality=95)
    turned(halves, "turned.jpg")
    for name in ("cmyk.jpg", "turned.jpg"):
        assert abs(read_image(name)[:, [4, -4]].astype(int) - halves[:, [4, -4]]).max() < 6


def test_a_16_bit_image_that_would_be_black_is_refused():
    cv2.imwrite("dim.png", RGB[..., 0].astype(np.uint16) * 4)
    with pytest.raises(UserError, match=r"dim\.png is a 16-bit image whose values reach only"):
        read_image("dim.png")


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_before_decoding(side):
    data = bytearray(save(Path("huge.png"), IDS).read_bytes())
    data[16:24] = struct.pack(">II", side, side)  # the header alone: decoding would fail
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("huge.png").write_bytes(data)
    with pytest.raises(UserError, match="more than 160,000,000 pixels"):
        read_image("huge.png")


def coco(segmentation, **changes):
    content = {
        "images": [{"id": 4, "file_name": "C:\\shots\\Café 1.PNG", "height": 8, "width": 12}],
        "categories": [{"id": 3, "name": "car"}],
        "annotations": [{"id": 1, "image_id": 4, "category_id": 3, "segmentation": segmentation}],
    }
    Path("coco.json").write_text(json.dumps(content | changes), "utf-8-sig")
    return "coco.json"


def mask(pixels, name="Café 1.png", palette=False):
    path = Path("masks/in town", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(path, pixels) if pixels.dtype == np.uint16 else save(path, pixels, palette)
    return "masks"


def packed():
    encoded = run_lengths.encode(np.asfortranarray(IDS))
    return {"size": [8, 12], "counts": encoded["counts"].decode()}


PLAIN, PAINTED = "background\ncar", "background 9 8 7\ncar 0 0 142"
MASKS = {
    "grey": (lambda: mask(IDS), PLAIN),
    "palette": (lambda: mask(IDS, palette=True), PLAIN),
    "16 bits": (lambda: mask(IDS.astype(np.uint16)), PLAIN),
    "16-bit values": (lambda: mask(IDS.astype(np.uint16) * 999), "background 0\ncar 999"),
    "16 bits, thrice": (lambda: mask(np.dstack(3 * [IDS.astype(np.uint16)])), PLAIN),
    "thrice": (lambda: mask(np.dstack(3 * [IDS])), PLAIN),
    "RGB": (lambda: mask(COLOURS[IDS]), PAINTED),
    "RGBA": (lambda: mask(np.dstack([COLOURS[IDS], 255 + 0 * IDS])), PAINTED),
    "0 and 255": (lambda: mask(255 * IDS), PLAIN),
    "0 and 255, thrice": (lambda: mask(np.dstack(3 * [255 * IDS])), PLAIN),
    "suffix": (lambda: mask(IDS, "Café 1_mask.png"), PLAIN),
    "two extensions": (lambda: mask(IDS, "Café 1.PNG.png"), PLAIN),
    "split accent": (lambda: mask(IDS, "Cafe\u0301 1.tif"), PLAIN),
    "polygon": (lambda: coco([[3, 2, 9, 2, 9, 6, 3, 6]]), PLAIN),
    "RLE": (lambda: coco({"size": [8, 12], "counts": [26, *[4] * 11, 26]}), PLAIN),
    "packed RLE": (lambda: coco(packed()), PLAIN),
}


@pytest.mark.parametrize("form", MASKS)
def test_every_form_of_mask_trains_and_scores_the_same(form):
    write, classes = MASKS[form]
    masks = write()
    Path("classes.txt").write_text(classes)
    save(Path("images/in town/Café 1.PNG"), RGB)
    save(Path("predicted/in town/Café 1.png"), IDS * (np.arange(12) < 6))
    for folder in ("images", "masks", "predicted"):
        Path(folder).mkdir(exist_ok=True)
        for litter in (".DS_Store", "._Café 1.png", "Thumbs.db"):
            Path(folder, litter).write_bytes(b"\0\5\26\7")
    folders = Inputs.of(source="images", target="images", source_masks=masks, classes="classes.txt")
    steps = [dict(type="LoadImage"), dict(type="LoadMask")]
    dataset = DATASETS.build(folders.datasets("source")[0] | {"pipeline": steps})
    assert len(dataset) == 1
    assert np.array_equal(dataset[0]["gt_seg_map"], IDS)
    assert np.array_equal(dataset[0]["img"], RGB[..., ::-1])
    scores = score("predicted", masks, "classes.txt")["per_class"]
    assert scores == pytest.approx({"background": 100 * 72 / 84, "car": 50})


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: coco([]), "annotation 1 of .* has no usable polygon"),
        (lambda: coco({"size": [8, 12], "counts": [5, 5]}), "runs do not add up"),
        (lambda: coco([], categories=[{"id": 3, "name": "bus"}]), r"category bus \(3\)"),
        (lambda: coco([], images=None), "is no COCO file"),
        (lambda: mask(np.dstack([0 * RGB, 255 * IDS])), "in transparency alone"),
        (lambda: mask(IDS, "Café 1_gt.png") and mask(IDS, "Café 1_mask.png"), "cannot be paired"),
    ],
)
def test_ambiguous_masks_are_named(write, message):
    Path("classes.txt").write_text(PLAIN)
    save(Path("predicted/in town/Café 1.png"), IDS)
    with pytest.raises(UserError, match=message):
        score("predicted", write(), "classes.txt")


def listed(text):
    for name in ("a 1.png", "b.png", "é.png"):
        save(Path("photos", name), RGB)
    Path("list.csv").write_bytes(text.encode())
    folders = Inputs.of(source="list.csv", target="photos")
    dataset = DATASETS.build(folders.datasets("source")[0] | {"pipeline": [dict(type="LoadLabel")]})
    names = [dataset.metainfo["classes"][label] for label in dataset.labels]
    return dict(zip((Path(path).name for path in dataset.paths), names, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "photos/a 1.png desk lamp\nphotos/é.png pen",
        "\ufeffphotos/a 1.png\tdesk lamp\r\n\r\nphotos\\é.png\tpen\r\n\r\n",
        "path,label\nphotos/a 1.png,desk lamp\nphotos/é.png, pen\n,\n",
        'Our photos;\nfile;class\n"photos/a 1.png";"desk lamp"\nphotos/é.png;pen',
        "label,path\ndesk lamp,photos/a 1.png\npen,photos/é.png",
        ",File name,Class\n0,photos/a 1.png,desk lamp\n1,photos/é.png,pen\n",
        "file,note,label\nphotos/a 1.png,old,desk lamp\nphotos/é.png,,pen",
    ],
)
def test_lists_as_they_are_saved(text):
    assert listed(text) == {"a 1.png": "desk lamp", "é.png": "pen"}


def test_spellings_of_a_label_are_one_class():
    text = "photos/b.png,café cup\nphotos/é.png,Cafe\u0301\u00a0cup"
    assert set(listed(text).values()) == {"café cup"}


def test_a_lists_names_may_hold_its_separator():
    text = 'photos/b.png,"lamp, desk"\nphotos/é.png,pen; ink'
    assert listed(text) == {"b.png": "lamp, desk", "é.png": "pen; ink"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("photos/b.png,lamp,desk", "line 1: .* is not an image's path and then one class"),
        ("photos/b.png 1\nphotos/é.png", "line 2"),
        ("photos/b.png 1\nphotos/b.png 2", "lines 1 and 2: .* is both 1 and 2"),
    ],
)
def test_ambiguous_lists_are_refused(text, message):
    with pytest.raises(UserError, match=message):
        listed(text)


@pytest.fixture
def folders():
    Path("classes.txt").write_text("road\ncar\nbus")
    for number, name in enumerate("abcdefg"):
        save(Path(f"source/{name}.png"), RGB + number)
        save(Path(f"masks/{name}.png"), IDS)
    save(Path("target/x.png"), RGB[:5])
    save(Path("val/v.png"), 255 - RGB)
    save(Path("val masks/v.png"), IDS)
    places = dict(source="source", source_masks="masks", target="target", classes="classes.txt")
    return places | dict(val="val", val_masks="val masks")


def test_check_gives_shares_a_sheet_and_a_warning(folders):
    findings = check(**folders, out="out")
    assert not findings.problems
    assert findings.shares["source"] == {"road": 0.75, "car": 0.25, "bus": 0}
    assert ["bus never occurs" in warning for warning in findings.warnings] == [True]
    assert read_image(findings.sheet).std() > 20


def test_check_lists_every_problem_at_once(folders, capsys):
    save(Path("masks/a.png"), 7 * IDS)
    Path("masks/b.png").unlink()
    save(Path("masks/b.jpg"), IDS)
    save(Path("masks/c.png"), IDS[:4])
    Path("masks/d.png").unlink()
    Path("source/e.png").write_bytes(Path("source/e.png").read_bytes()[:150])
    save(Path("val/v.png"), RGB + 5)
    flags = [word for key, path in folders.items() for word in (f"--{key.replace('_', '-')}", path)]
    assert main(["check", *flags]) == 2
    count, *lines = capsys.readouterr().err.splitlines()
    assert "6 problems" in count
    for words in [
        ("a.png has the value 7", "--ignore"),
        ("b.jpg is a JPEG", "PNG"),
        ("c.png", "12×4", "12×8"),
        ("d.png has no mask", "Add one"),
        ("e.png", "truncated", "Replace"),
        ("v.png is also in the source", "f.png"),
    ]:
        assert any(all(word in line for word in words) for line in lines), words


@pytest.mark.parametrize("config", ["bcdm_r101_gta5-to-cityscapes", "alda_lenet_usps-to-mnist"])
def test_check_takes_a_config(root, config):
    findings = check(config, data_root=root, out="out")
    assert (findings.problems, list(findings.shares)) == ([], ["source", "val"])
    assert sum(findings.shares["source"].values()) == pytest.approx(1)


def test_a_source_with_no_masks_is_told_of_both_tasks(folders, capsys):
    assert main(["check", "--source", "source", "--target", "target"]) == 2
    message = capsys.readouterr().err
    assert "add --source-masks" in message and "--data-root" not in message


def test_a_file_of_weights_is_not_taken_for_a_config(folders):
    with pytest.raises(UserError, match="Give it as --checkpoint"):
        mmuda.adapt(out="run", model="best.pth", **folders)

"""Images of any depth, band count and number of pages are read at their stored values."""

import json
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasters
import tifffile
from PIL import Image, ImageOps
from stand_ins import save

from mmuda import check
from mmuda.cli import main
from mmuda.io.images import read_image
from mmuda.io.masks import MaskFormat
from mmuda.io.rasters import open_raster
from mmuda.io.scaling import Scaling
from mmuda.utils.errors import UserError

RNG = np.random.default_rng(0)
IDS = np.zeros((20, 24), np.uint8)
IDS[5:15, 6:18] = 1
PLACES = dict(source="source", source_masks="masks", target="target", classes="classes.txt")


def values(dtype, *shape):
    low = 0 if np.dtype(dtype).kind == "u" else -100
    return RNG.uniform(low, 255 if dtype == "u1" else 4095, shape).astype(dtype)


WRITERS = {
    "interleaved": lambda path, pixels: rasters.geotiff(path, pixels),
    "planar, LZW": lambda path, pixels: rasters.geotiff(
        path, pixels, interleave="band", compress="lzw"
    ),
    "tiled": lambda path, pixels: rasters.geotiff(
        path, pixels, tiled=True, blockxsize=16, blockysize=16
    ),
    "as tifffile guesses": lambda path, pixels: tifffile.imwrite(path, pixels),
    "channels": lambda path, pixels: tifffile.imwrite(
        path,
        np.moveaxis(pixels, 2, 0),
        ome=True,
        photometric="minisblack",
        metadata={"axes": "CYX"},
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("dtype", "bands"), [("u1", 5), ("u2", 1), ("u2", 3), ("i2", 2), ("f4", 4), ("u2", 16)]
)
def test_every_band_keeps_its_values(writer, dtype, bands):
    pixels = values(dtype, 20, 24, bands)
    WRITERS[writer]("a.tif", pixels)
    raster = open_raster("a.tif")
    assert (raster.size, raster.bands, raster.pages) == ((20, 24), bands, 1)
    assert np.array_equal(raster.read(), pixels)
    assert np.array_equal(raster.read(0, (3, 5, 15, 17)), pixels[3:18, 5:22])


def test_packed_12_bits_and_other_formats():
    deep, rgb = values("u2", 20, 24, 3), values("u1", 20, 24, 3)
    rasters.geotiff("packed.tif", deep, nbits=12)
    for name in ("deep.png", "deep.ppm"):
        cv2.imwrite(name, deep[..., ::-1])
    cv2.imwrite("deep.pgm", deep[..., 0])
    Image.fromarray(rgb).save("plain.ppm")
    Image.fromarray(rgb[..., 0]).save("grey.gif")
    expected = {"packed.tif": deep, "deep.png": deep, "deep.ppm": deep, "deep.pgm": deep[..., :1]}
    for name, pixels in (expected | {"plain.ppm": rgb, "grey.gif": rgb[..., :1]}).items():
        assert (open_raster(name).read() == pixels).all(), name
        assert open_raster(name).dtype == pixels.dtype


@pytest.mark.parametrize("turn", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_every_exif_turn_is_as_pillow_shows_it(name, turn):
    exif = Image.Exif()
    exif[0x0112] = turn
    Image.fromarray(values("u1", 20, 24, 3)).save(name, exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(name)))
    assert open_raster(name).size == shown.shape[:2]
    assert np.array_equal(open_raster(name).read(), shown)
    assert np.array_equal(read_image(name), shown)


def test_an_exif_tag_of_the_wrong_type_does_no_harm():
    tags = struct.pack("<HHI4sHHI4s", 0x0112, 3, 1, b"\6\0\0\0", 0x011A, 2, 3, b"72\0\0")
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4)
    Image.fromarray(values("u1", 20, 24, 3)).save("a.jpg", exif=exif)
    assert read_image("a.jpg").shape == open_raster("a.jpg").read().shape == (24, 20, 3)


def test_stacks_count_page_by_page():
    pages = values("u2", 6, 2, 20, 24)
    tifffile.imwrite("imagej.tif", pages, imagej=True, metadata={"axes": "ZCYX"})
    tifffile.imwrite("plain.tif", pages[:, 0])
    for page in pages:
        tifffile.imwrite("appended.tif", page[0], append=True)
    for name, bands in (("imagej.tif", 2), ("plain.tif", 1), ("appended.tif", 1)):
        read = np.stack([*open_raster(name).all_pages()])
        assert np.array_equal(read, np.moveaxis(pages[:, :bands], 1, 3)), name
    tifffile.imwrite("appended.tif", pages[0, 0, :9], append=True)
    with pytest.raises(UserError, match="pages of different sizes"):
        open_raster("appended.tif")


def test_a_videos_frames_are_pages():
    frames = [np.full((32, 48, 3), (20 * n, 0, 250), np.uint8) for n in range(9)]
    raster = open_raster(rasters.video("clip.mp4", frames))
    assert (raster.pages, raster.size) == (9, (32, 48))
    for read in ([*raster.all_pages()], [raster.read(n) for n in range(9)]):
        assert abs(np.array(read, int) - frames).max() < 10
    Path("empty.mp4").write_bytes(b"nothing")
    with pytest.raises(UserError, match=r"frame 1 of the video empty\.mp4"):
        open_raster("empty.mp4")


def test_too_many_bands_are_refused():
    with pytest.raises(UserError, match="17 bands, and the limit is 16"):
        open_raster(rasters.geotiff("a.tif", values("u1", 20, 24, 17)))


def folders(source, target, mask=IDS, **profile):
    Path("classes.txt").write_text("background\nobject")
    for role, images in (("source", source), ("target", target)):
        for number, pixels in enumerate(images):
            rasters.geotiff(f"{role}/{number}.tif", pixels, **profile)
    for number in range(len(source)):
        rasters.geotiff(f"masks/{number}.tif", mask)


def profile(*options):
    flags = [word for key, path in PLACES.items() for word in (f"--{key.replace('_', '-')}", path)]
    assert not main(["check", *flags, "--out", "out", *options])
    return json.loads(Path("out/profile.json").read_text())


def test_limits_are_each_domains_and_never_each_images(capsys):
    dark, bright = (RNG.integers(low, low + 300, (20, 24), "u2") for low in (51400, 51700))
    dark[0, 0] = 65535  # a hot pixel
    folders([dark, bright], [RNG.uniform(-1000, 400, (20, 24)).astype("i2")])
    source, target = (profile()[role] for role in ("source", "target"))
    assert (source["images"], source["bands"]) == (2, 1)
    assert (*source["low"], *source["high"]) == pytest.approx((51400, 52000), abs=15)
    assert (*target["low"], *target["high"]) == pytest.approx((-1000, 400), abs=40)
    assert source["class_percent"] == {"background": 75, "object": 25}
    assert f"band 1 from {source['low'][0]:g} to {source['high'][0]:g}" in capsys.readouterr().out
    sheet = read_image("out/contact_sheet.png")
    assert sheet[30:150, 10:150].mean() == pytest.approx(64, abs=12)
    assert sheet[30:150, 230:370].mean() == pytest.approx(191, abs=12)
    assert profile("--range", "-1000:3000")["target"]["low"] == [-1000]


def test_no_data_is_left_out_of_limits_and_labels():
    pixels = RNG.uniform(10, 20, (20, 24, 2)).astype("f4")
    pixels[:3], pixels[3:5] = -9999, np.nan
    folders([pixels], [pixels], nodata=-9999)
    source = profile()["source"]
    assert source["low"] + source["high"] == pytest.approx([10, 10, 20, 20], abs=0.3)
    assert source["class_percent"]["(unlabelled)"] == 25
    folders([pixels], [pixels])
    assert profile()["source"]["low"] == pytest.approx([10, 10], abs=0.3)
    assert profile()["source"]["class_percent"]["(unlabelled)"] == 25
    pixels[:3] = -50
    folders([pixels], [pixels])
    assert check(**PLACES).shares["source"]["(unlabelled)"] == 0.25
    assert profile("--nodata", "-50")["source"]["class_percent"]["(unlabelled)"] == 25


def test_values_beyond_the_limits_keep_their_order():
    pixels = np.array([[0, 100, 150, 200, 300, 900]], np.uint16)
    raster = open_raster(rasters.geotiff("a.tif", pixels))
    scaled = Scaling("uint16", 1, [1], [100], [200])(raster.read(), raster)[0] / 255
    assert scaled[:, 2] == pytest.approx([-np.log(2), 0, 0.5, 1, 1 + np.log(2), 1 + np.log(8)])


def test_bands_are_chosen_or_must_agree():
    source = RNG.integers(100, size=(20, 24, 5), dtype="u2") + np.arange(5, dtype="u2") * 1000
    folders([source], [source[..., :4]])
    assert "has 5 bands" in check(**PLACES).problems[0]
    assert profile("--bands", "4,1,2")["target"]["low"] == pytest.approx([3000, 0, 1000], abs=3)
    assert "--bands names 5" in check(**PLACES, bands=[5]).problems[0]


def test_a_fourth_band_is_data_unless_it_only_marks_transparency():
    pixels = values("u1", 20, 24, 4)
    folders([pixels], [pixels], photometric="RGB", alpha="YES")
    assert profile()["source"]["bands"] == 4
    pixels[..., 3] = 255 * (np.arange(24) > 2)
    folders([pixels], [pixels], photometric="RGB", alpha="YES")
    assert profile()["source"]["bands"] == 3


def test_a_stack_needs_a_mask_for_each_page():
    folders([IDS], [IDS])
    tifffile.imwrite("source/0.tif", values("u1", 10, 20, 24))
    assert "has 10 pages, and its mask" in check(**PLACES).problems[0]
    tifffile.imwrite("masks/0.tif", np.stack([IDS] + [0 * IDS] * 9))
    rasters.video("target/clip.mp4", [np.zeros((32, 48, 3), np.uint8)] * 7)
    found = profile()
    assert (found["source"]["images"], found["target"]["images"]) == (10, 8)
    assert found["source"]["class_percent"]["object"] == 2.5


@pytest.mark.parametrize(
    ("mask", "options", "percent"),
    [
        (IDS.astype("f4"), [], [75, 25]),
        (np.where(IDS.cumsum(0) == 1, np.nan, IDS), [], [75, 22.5, 2.5]),
        (
            np.where(IDS.cumsum(0) == 1, -100, IDS.astype("i2")),
            ["--ignore", "-100"],
            [75, 22.5, 2.5],
        ),
        (cv2.blur(255 * IDS, (1, 9)), ["--mask-threshold", "127"], [75, 25]),
        (cv2.blur(IDS.astype("f4"), (1, 9)), ["--mask-threshold", "0.5"], [75, 25]),
    ],
)
def test_masks_of_floats_negative_values_and_blurred_edges(mask, options, percent):
    folders([IDS], [IDS], mask)
    assert list(profile(*options)["source"]["class_percent"].values()) == pytest.approx(percent)


def test_a_blurred_mask_is_refused_with_its_cure():
    folders([IDS], [IDS], cv2.blur(255 * IDS, (3, 9)))
    assert "pass --mask-threshold 127" in check(**PLACES).problems[0]
    assert "For halfway, give 127" in check(**PLACES, mask_threshold=0.5).problems[0]


def test_a_masks_own_no_data_is_ignored_unless_it_is_a_class():
    form = MaskFormat({0: 0, 1: 1})
    assert form.read(rasters.geotiff("a.tif", IDS - np.int16(1), nodata=-1)).max() == 255
    assert np.array_equal(form.read(rasters.geotiff("b.tif", IDS, nodata=0)), IDS)


@pytest.mark.parametrize(
    ("image", "mask", "pattern"),
    [
        ("source/a{}_0000.png", "masks/a{}.png", None),
        ("source/image_{}.png", "masks/mask_{}.png", None),
        ("source/2{}_training.tif", "masks/2{}_manual1.gif", "{id}_manual1.gif"),
        ("source/im{}.ppm", "source/im{}.ah.ppm", "{id}.ah.ppm"),
        ("source/{}.jpg", "source/{}.png", None),
        ("source/{}.png", "source/{}_mask.png", None),
    ],
)
def test_masks_are_found_by_their_names(image, mask, pattern):
    Path("classes.txt").write_text("background\nobject")
    for number in (1, 11):
        save(Path(image.format(number)), values("u1", 20, 20 + number))
        save(Path(mask.format(number)), np.resize(IDS, (20, 20 + number)))
    places = PLACES | dict(source_masks=Path(mask).parent, target="source")
    findings = check(**places, mask_pattern=pattern)
    assert not findings.problems
    assert len(findings.sizes["source"]) == 2
    assert len(findings.sizes["target"]) == (4 if ".jpg" in image else 2)


def test_several_sources_and_targets(capsys):
    folders([values("u2", 20, 24)], [values("u2", 20, 24)])
    rasters.geotiff("other/0.tif", values("u2", 20, 24) + 9000)
    save(Path("other masks/0.png"), 255 * (1 - IDS))
    more = ["--source", "other", "--source-masks", "other masks", "--target", "source"]
    found = profile(*more)
    assert (found["source"]["images"], found["target"]["images"]) == (2, 2)
    assert found["source"]["class_percent"] == {"background": 50, "object": 50}
    assert [folder["low"][0] > 8000 for folder in found["source"]["folders"]] == [False, True]
    with pytest.raises(UserError, match="Give each source its masks"):
        check(**PLACES | dict(source=["source", "other"]))
    with pytest.raises(SystemExit):
        profile("--val", "other", "--val", "source")
    assert "--val can be given only once" in capsys.readouterr().err

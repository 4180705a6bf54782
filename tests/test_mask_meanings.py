"""Masks and images mean what their own tags say, whichever program saved them."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasters
import tifffile
from PIL import Image
from rasterio.enums import ColorInterp
from stand_ins import save

from mmuda import check, score
from mmuda.cli import main
from mmuda.datasets.folders import MaskFolders
from mmuda.datasets.scenes import SceneCache, read_sample
from mmuda.deploy.pages import pages_of
from mmuda.io.classes_file import read_classes
from mmuda.io.guess_formats import WRITERS, Guesses
from mmuda.io.mask_sets import class_list, find_masks
from mmuda.io.rasters import open_raster
from mmuda.io.scaling import Scaling
from mmuda.planner.geometry import why_one_scale
from mmuda.utils.errors import UserError

IDS = np.zeros((20, 30), np.uint8)
IDS[2:8, 10:20], IDS[10:13, 15:25] = 1, 2
SHAPE = (IDS == 1).astype(np.uint8)
PHOTO = np.random.default_rng(0).integers(1, 256, (20, 30, 3), np.uint8)
COLOURS = np.uint8([[0, 0, 0], [0, 255, 0], [255, 0, 0]])
TWO, THREE = "background\nleaf", "background\nleaf\nfruit"
PAINTED = "background 0 0 0\nleaf 0 255 0\nfruit 255 0 0"
PLACES = dict(source="images", source_masks="masks", target="images", classes="classes.txt")


@pytest.fixture(autouse=True)
def _folders():
    Path("masks").mkdir()
    Path("images").mkdir()


def found(classes, names=("a.png",), masks="masks", file="classes.txt", **options):
    Path(file).write_text(classes)
    for name in names:
        if not Path("images", name).exists():
            save(Path("images", name), PHOTO)
    listed = class_list(Path(file), Path(masks))
    return find_masks(Path("images"), [*map(Path, names)], Path(masks), listed, (), **options)


def read(classes, **options):
    masks = found(classes, **options)
    assert not masks.doubts
    return next(iter(masks.masks.values())).read()


def checked(classes=THREE, **changes):
    Path("classes.txt").write_text(classes)
    return check(**PLACES | changes)


def percent(findings):
    assert not findings.problems
    return [round(100 * share, 2) for share in findings.shares["source"].values()]


def paletted(path, indices, colours, **options):
    image = Image.fromarray(indices)
    image.putpalette(np.uint8(colours).tobytes())
    image.save(path, **options)


@pytest.mark.parametrize("ending", ["png", "tif"])
def test_palettes_that_differ_are_read_by_colour_and_never_by_index(ending):
    paletted(f"masks/a.{ending}", IDS, COLOURS)
    paletted(f"masks/b.{ending}", 2 - IDS, COLOURS[::-1])
    names = ("a.png", "b.png")
    (doubt,) = found(THREE, names).doubts
    assert f"a.{ending}" in doubt and f"b.{ending}" in doubt and "name R G B" in doubt
    np.testing.assert_equal([m.read() for m in found(PAINTED, names).masks.values()], [IDS, IDS])
    paletted(f"masks/b.{ending}", SHAPE, COLOURS[:2])
    assert not found(THREE, names).doubts


@pytest.mark.parametrize("classes", [TWO, "background 0 0 0\nleaf 255 255 255"])
@pytest.mark.parametrize("pixels", [SHAPE > 0, 255 * SHAPE])
def test_a_white_is_zero_mask_means_its_values_if_its_writer_does(pixels, classes):
    tifffile.imwrite("masks/a.tif", pixels, photometric="miniswhite")
    np.testing.assert_equal(read(classes), SHAPE)
    tifffile.imwrite("masks/a.tif", pixels, photometric="miniswhite", software="a scanner")
    assert "0 is shown as white" in found(classes).doubts[0]


def test_one_bit_is_black_and_white_to_a_threshold():
    Image.fromarray(SHAPE > 0).save("masks/a.png")
    for threshold in (None, 0, 0.5, 127):
        np.testing.assert_equal(read(TWO, threshold=threshold), SHAPE)


@pytest.mark.parametrize("under", [0, 255, 77])
@pytest.mark.parametrize("classes", [THREE, PAINTED])
def test_transparency_is_unlabelled_only_if_the_background_is_painted(classes, under):
    def layer(painted):
        values = COLOURS[IDS] if classes == PAINTED else IDS[..., None]
        values = np.where(painted[..., None], values, under)
        save(Path("masks/a.png"), np.dstack([values, 255 * painted]))
        return read(classes)

    np.testing.assert_equal(layer(IDS > 0), IDS)
    strokes = (IDS > 0) | (np.arange(30) < 3)
    np.testing.assert_equal(layer(strokes), np.where(strokes, IDS, 255))


def test_a_palettes_transparent_entry():
    strokes = np.where(np.arange(30) < 5, np.uint8(3), IDS)
    paletted("masks/a.png", strokes, [*COLOURS, (0, 0, 0)], transparency=3)
    np.testing.assert_equal(read(PAINTED), np.where(strokes == 3, 255, IDS))
    paletted("masks/a.png", IDS, COLOURS, transparency=0)
    np.testing.assert_equal([read(THREE), read(PAINTED)], [IDS, IDS])


def test_strokes_in_two_colours_are_no_cut_out():
    save(Path("masks/a.png"), np.dstack([COLOURS[IDS], 255 * (IDS > 0)]))
    with pytest.raises(UserError, match="is a colour image"):
        read(TWO)


def test_an_unknown_value_beside_the_background_is_no_cut_out():
    save(Path("masks/a.png"), np.dstack([7 * SHAPE, 255 * (IDS > 0)]))
    with pytest.raises(UserError, match="has the value 7"):
        read(TWO)


def test_cut_outs():
    for colours in (PHOTO[..., :1], COLOURS[1] + 0 * PHOTO):
        save(Path("masks/a.png"), np.dstack([colours, 255 * SHAPE]))
        np.testing.assert_equal([read(TWO), read(TWO, threshold=127)], [SHAPE, SHAPE])
    save(Path("masks/a.png"), np.dstack([PHOTO, 255 * SHAPE]))
    np.testing.assert_equal([read(TWO), read(TWO, threshold=127)], [SHAPE, SHAPE])
    save(Path("masks/a.png"), np.dstack([*[255 - 255 * SHAPE] * 3, 255 * SHAPE]))
    with pytest.raises(UserError, match=r"in transparency alone.*--mask-threshold 127"):
        read(TWO)
    np.testing.assert_equal(read(TWO, threshold=127), SHAPE)


def test_ids_in_the_red_channel_and_a_colour_for_each_object():
    save(Path("masks/a.png"), np.dstack([IDS, 0 * IDS, 0 * IDS]))
    np.testing.assert_equal(read(THREE), IDS)
    save(Path("masks/a.png"), np.uint8([[0, 0, 0], [0, 9, 80], [7, 0, 0]])[IDS])
    np.testing.assert_equal(read(TWO, threshold=0), IDS > 0)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("c.csv", "name,value\nbackground,0\nplant,1\nplant,2"),
        ("c.txt", "background 0\nplant 1..2"),
        ("c.csv", "value;name\r\n0;background\r\n1..2;plant\r\n"),
        ("c.json", '{"background": 0, "plant": [1, 2]}'),
        ("c.json", '{"0": "background", "1": "plant", "2": "plant"}'),
        ("c.yaml", "background: 0\nplant: 1..2"),
    ],
)
def test_a_class_may_have_several_values(file, text):
    save(Path("masks/a.png"), IDS)
    np.testing.assert_equal(read(text, file=file), IDS > 0)
    assert read_classes(Path(file)).names == ["background", "plant"]


def test_numbered_objects_of_several_classes():
    Image.fromarray(IDS * (1000 + np.arange(30, dtype=np.uint16) % 3)).save("masks/a.png")
    with pytest.raises(UserError, match=r"1000\.\.1999"):
        read(THREE)
    np.testing.assert_equal(read("background 0\nleaf 1000..1999\nfruit 2000..2999"), IDS)


def test_the_name_ignore_is_no_class_unless_a_stored_run_has_it():
    save(Path("images/a.png"), PHOTO)
    save(Path("masks/a.png"), IDS)
    Path("dataset.json").write_text(json.dumps({"labels": dict(background=0, leaf=1, ignore=2)}))
    findings = check(**PLACES | dict(classes="dataset.json"), target_masks="masks")
    assert (findings.classes, percent(findings)) == (["background", "leaf"], [85, 10, 5])
    assert findings.shares["labelled_target"] == findings.shares["source"]
    assert MaskFolders(".", "images", "dataset.json").metainfo["classes"][-1] == "ignore"


@pytest.mark.parametrize("title", ["Classes of the trial:", "My garden", "plants\n"])
def test_a_title_does_not_shift_the_names(title):
    save(Path("images/a.png"), PHOTO)
    save(Path("masks/a.png"), IDS)
    assert "looks like a title" in checked(f"{title}\nsoil\nleaf\nfruit").problems[0]
    with pytest.raises(UserError, match="looks like a title"):
        score(save(Path("predicted/a.png"), IDS).parent, "masks", "classes.txt")
    assert not checked(f"name\n{title}\nsoil\nleaf\nfruit").problems


def test_arrays_are_masks_and_are_not_unpickled():
    np.save("masks/a.npy", np.asfortranarray(IDS.astype(np.int64))[..., None])
    np.testing.assert_equal(read(THREE), IDS)
    for array, message in [(np.eye(3)[IDS], "argmax"), (IDS.astype(object), "Cannot read")]:
        np.save("masks/a.npy", array)
        with pytest.raises(UserError, match=message):
            read(THREE)


def test_a_folder_for_each_class_has_the_smaller_shape_on_top():
    expected = SHAPE.copy()
    expected[3:5, 12:14] = 2
    save(Path("masks/Fruit/a.png"), expected == 2)
    save(Path("masks/leaf/a_mask.png"), 255 * SHAPE)
    np.testing.assert_equal(read(THREE), expected)
    with pytest.raises(UserError, match="Fruit has masks, and is none of the classes"):
        read(TWO)


def code(mask, order="F"):
    edges = np.flatnonzero(np.diff(mask.ravel(order).astype(int), prepend=0, append=0))
    return " ".join(f"{start + 1} {end - start}" for start, end in edges.reshape(-1, 2))


@pytest.mark.parametrize(
    "text",
    [
        "ImageId,ClassId,EncodedPixels\na.png,1,{}\na.png,2,{}\n",
        '\ufeffOur masks\r\nid;class;rle\r\na;leaf;"{}"\r\n\r\na;Fruit;{}\r\na;leaf;\r\n',
        "ImageId_ClassId,EncodedPixels\na.jpg_1,{}\na.jpg_2,{}",
        ",EncodedPixels,ClassId,ImageId\n0,{},1.0,a.png\n1,{},2.0,a.png",
    ],
)
def test_a_table_of_run_lengths(text):
    Path("t.csv").write_bytes(text.format(code(IDS == 1), code(IDS == 2)).encode())
    np.testing.assert_equal(read(THREE, masks="t.csv"), IDS)
    assert percent(checked(source_masks="t.csv")) == [85, 10, 5]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,1,0 5", "Count the pixels from 1"),
        ("a,1,598 5", "outside its image"),
        ("a,1,3 5 9", "line 2, needs pairs"),
        ("a,0,3 5", "class 0, which is the background"),
        ("a,,3 5", "codes with no class"),
        ("a,1," + code(np.tile(np.arange(30) // 5 == 1, (20, 1)), "C"), "along the rows"),
    ],
)
def test_run_lengths_that_would_be_misread_are_refused(row, message):
    Path("t.csv").write_text(f"id,class,rle\n{row}")
    with pytest.raises(UserError, match=message):
        read(THREE, masks="t.csv")


def test_a_list_picks_the_images_that_have_masks():
    for name in ("a", "b.1", "c"):
        save(Path(f"images/{name}.jpg"), PHOTO)
    for name in ("a", "b.1"):
        save(Path(f"masks/{name}.png"), IDS)
    assert "pass --skip-unmasked" in checked().problems[0]
    assert "1 of 3 images have no mask" in checked(skip_unmasked=True).warnings[0]
    flags = [word for key, path in PLACES.items() for word in (f"--{key.replace('_', '-')}", path)]
    assert not main(["check", *flags, "--skip-unmasked"])
    Path("sets/split").mkdir(parents=True)
    Path("sets/split/train.txt").write_bytes(b"\xef\xbb\xbfa.jpg\r\nb.1 \r\n\r\n")
    findings = checked(source="sets/split/train.txt")
    assert (len(findings.sizes["source"]), percent(findings)) == (2, [85, 10, 5])
    Path("sets/split/train.txt").write_text("a\nz")
    assert "names z, which is no image" in checked(source="sets/split/train.txt").problems[0]


def test_a_mask_must_lie_on_its_image():
    rasters.geotiff("images/a.tif", PHOTO)
    rasters.geotiff("predicted/a.tif", IDS)
    shifted = rasterio.Affine(10, 0, 500200, 0, -10, 4000000)
    rasters.geotiff("masks/a.tif", IDS, transform=shifted)
    assert "lies 20 pixels away" in checked().problems[0]
    with pytest.raises(UserError, match="lies 20 pixels away"):
        score("predicted", "masks", "classes.txt")
    rasters.geotiff("masks/a.tif", IDS, crs="EPSG:32618")
    assert "rio warp" in found(THREE, ["a.tif"]).doubts[0]
    rasters.geotiff("masks/a.tif", IDS, crs="EPSG:25833")  # the same grid under another name
    assert not found(THREE, ["a.tif"]).doubts


def test_a_masks_size_shows_whether_it_was_drawn_on_the_turned_image():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PHOTO).save("images/a.png", exif=exif)
    for drawn in (IDS, np.rot90(IDS, -1)):
        save(Path("masks/a.png"), drawn)
        np.testing.assert_equal(read(THREE), np.rot90(IDS, -1))


@pytest.mark.parametrize("kind", ["internal", "alpha", "undeclared"])
def test_a_geotiffs_gaps_are_not_trained_on_or_predicted(kind):
    valid = np.tile(np.uint8(255) * (np.arange(30) >= 6), (20, 1))
    if kind == "alpha":
        rasters.geotiff("images/a.tif", np.dstack([PHOTO, valid]), photometric="RGB", alpha="YES")
    elif kind == "undeclared":
        rasters.geotiff("images/a.tif", (PHOTO + np.uint16(900)) * (valid[..., None] > 0))
    else:
        path = rasters.geotiff("images/a.tif", PHOTO)
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(path, "r+") as file:
            file.write_mask(valid)
    save(Path("masks/a.png"), IDS)
    findings = checked(out="out")
    assert percent(findings) == [65, 10, 5, 20]
    (scaling,), raster = findings.profile.domains["target"].scalings, open_raster("images/a.tif")
    np.testing.assert_equal(next(pages_of(raster, scaling)).missing(0, 20), valid == 0)
    info = dict(img_path="images/a.tif", page=0, scaling=scaling, scenes=SceneCache())
    pixels, missing = read_sample(info | dict(window=(2, 3, 5, 9)))
    assert pixels.shape == (5, 9, 3)
    np.testing.assert_equal(missing, valid[2:7, 3:12] == 0)
    window = raster.read_with_gaps(0, (2, 3, 5, 9))
    np.testing.assert_equal(scaling.missing(window, raster), missing)


def test_a_rounded_no_data_value():
    pixels = np.where(SHAPE, np.finfo("f4").min, 1).astype("f4")
    tifffile.imwrite("a.tif", pixels, extratags=[(42113, "s", 0, "-3.40282e+38")])
    raster = open_raster("a.tif")
    np.testing.assert_equal(Scaling("float32", 1, [1]).missing(raster.read(), raster), SHAPE)


def test_bands_are_read_in_the_order_of_their_colours():
    path = rasters.geotiff("images/a.tif", PHOTO[..., ::-1], photometric="MINISBLACK")
    with rasterio.open(path, "r+") as file:
        file.colorinterp = [ColorInterp.blue, ColorInterp.green, ColorInterp.red]
    save(Path("masks/a.png"), IDS)
    (scaling,), raster = checked().profile.domains["source"].scalings, open_raster(path)
    np.testing.assert_equal(scaling(raster.read(), raster), PHOTO)
    other = open_raster(save(Path("target/b.png"), PHOTO))
    np.testing.assert_equal(scaling(other.read(), other), PHOTO)
    (of_pngs,) = checked(target="target").profile.domains["target"].scalings
    np.testing.assert_equal(of_pngs(raster.read(), raster), PHOTO)
    np.testing.assert_equal(Scaling()(raster.read(), raster), PHOTO[..., ::-1])  # a stored run's


def test_a_fourth_band_with_data_is_not_dropped_unasked():
    save(Path("images/a.png"), np.dstack([PHOTO, PHOTO[::-1, :, 0]]))
    save(Path("masks/a.png"), IDS)
    save(Path("target/a.png"), PHOTO)
    assert checked().profile.channels == 4
    assert "--bands 1,2,3" in checked(target="target").problems[0]
    assert not checked(target="target", bands=[1, 2, 3]).problems


def test_a_hyperstack_with_a_palette_keeps_its_channels():
    stack = np.random.default_rng(0).integers(256, size=(3, 2, 20, 30), dtype=np.uint8)
    red = np.outer([256, 0, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite("a.tif", stack, imagej=True, metadata=dict(axes="TCYX"), colormap=red)
    np.testing.assert_equal([*open_raster("a.tif").all_pages()], np.moveaxis(stack, 1, 3))


def test_pixel_sizes_are_compared_and_ome_names_pair():
    tifffile.imwrite("images/a.ome.tif", PHOTO, metadata=dict(PhysicalSizeX=0.25))
    save(Path("masks/a_mask.png"), IDS)
    Path("target").mkdir()
    about = dict(imagej=True, resolution=(1, 1), metadata=dict(unit="um"))
    tifffile.imwrite("target/b.tif", PHOTO, **about)
    findings = checked(target="target")
    assert percent(findings) == [85, 10, 5]
    assert "0.25 µm in the source and 1 µm in the target" in why_one_scale(findings.profile)
    assert open_raster(rasters.geotiff("c.tif", PHOTO)).pixel_size == 10


def test_files_that_are_passed_over_are_named():
    Path("images/a.heic").touch()
    assert "a.heic is HEIF" in checked().problems[0]
    for name in ("b.jp2", "c.tga"):
        save(Path("images", name), PHOTO)
        save(Path("masks", name).with_suffix(".png"), IDS)
    findings = checked()
    assert len(findings.sizes["source"]) == 2 and "a.heic is HEIF" in findings.warnings[0]


def test_yolos_numbers_are_not_guessed():
    Path("masks/a.txt").write_text("1 0.1 0.1 0.5 0.1 0.5 0.5")
    assert "names: {0: leaf, 1: fruit}" in found(THREE).doubts[0]
    assert not found(TWO).doubts


def exported(form, classes, mask=IDS):
    Path("out/images").mkdir(parents=True)
    return WRITERS[form](Guesses(Path("out"), {Path("a.png"): mask}, classes, COLOURS))


def test_cvat_gets_the_first_class_under_its_own_name():
    place = exported("cvat", ["road", "car", "bus"])
    labels = [line.split(":")[0] for line in (place / "labelmap.txt").read_text().split()]
    assert labels == ["background", "road", "car", "bus"]
    np.testing.assert_equal(read("road\ncar\nbus", masks=place), IDS)


def test_no_coco_category_has_the_id_0():
    content = json.loads(exported("coco", ["road", "background", "car"]).read_text())
    assert content["categories"] == [dict(id=1, name="road"), dict(id=2, name="car")]


def test_polygons_survive_a_labelme_that_drops_repeats_of_the_first_point():
    mask = np.random.default_rng(0).choice(np.uint8([0, 1]), IDS.shape, p=[0.7, 0.3])
    file = exported("labelme", ["background", "leaf"], mask) / "a.json"
    content = json.loads(file.read_text())
    for shape in content["shapes"]:
        first, *others = shape["points"]
        shape["points"] = [first, *(point for point in others if point != first)]
    file.write_text(json.dumps(content))
    np.testing.assert_equal(read(TWO, masks=file.parent), mask)

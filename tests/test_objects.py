"""Objects and their measurements, palette masks and overlays."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.features
import rasterio.warp
import rasters
import tifffile
import torch
from PIL import Image
from scipy import ndimage
from skimage.measure import label, regionprops
from stand_ins import save

import mmuda
from mmuda.apis import predict as predicting
from mmuda.cli import main
from mmuda.deploy.base import TILE, BasePredictor
from mmuda.deploy.model import Model
from mmuda.deploy.objects.measuring import Measures, Spacing
from mmuda.deploy.objects.numbering import Numbering, number_objects
from mmuda.deploy.objects.places import spacing_of
from mmuda.io.mask_sets import class_list, find_masks
from mmuda.io.overlays import object_classes, outlined
from mmuda.io.palettes import palette_for
from mmuda.io.rasters import open_raster
from mmuda.io.scaling import Scaling
from mmuda.io.tables import read_csv
from mmuda.models.rows import Rows
from mmuda.runs.choice import Chosen
from mmuda.runs.input_spec import InputSpec

CLASSES = ["background", "=cell"]


class Bright(BasePredictor):
    """Finds the pixels that are brighter than 100."""

    task, classes, meta, palette = "segmentation", CLASSES, {}, palette_for(CLASSES)
    label_table = None

    def __init__(self, tile=None):
        super().__init__(self, tile, InputSpec((0,) * 3, (1,) * 3, scaling=Scaling()), TILE)

    def probabilities(self, image):
        raise NotImplementedError

    def _of_page(self, page):
        return self._of_pixels(page.rows())

    def _of_pixels(self, pixels):
        odds = torch.from_numpy(np.where(pixels[..., 0] > 100, 1.0, -1.0) * np.log(3)).float()
        return Rows.of(torch.stack([0 * odds, odds])[None])


@pytest.fixture(autouse=True)
def bright(monkeypatch):
    def opened(run, device, tile):
        return Bright(tile), Chosen(run, None, "", "")

    monkeypatch.setattr(predicting, "open_predictor", opened)


def scene():
    """A U of 1,000 pixels with its arms at the top, a ring, and two pixels that share a corner."""
    pixels = np.full((90, 120), 20, np.uint8)
    pixels[5:45, 10:50], pixels[5:35, 20:40] = 200, 20
    pixels[60:80, 70:100], pixels[65:75, 80:90] = 150, 20
    pixels[85, 3] = pixels[86, 4] = 250
    return pixels


def blobs(shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1)
    return np.digitize(noise / noise.std(), [-0.8, 0.8]).astype(np.uint8)


@pytest.mark.parametrize("shape", [(61, 47), (13, 20, 17)])
@pytest.mark.parametrize("step", [1, 5, 100])
def test_blocks_give_what_scikit_image_gives_for_the_whole(shape, step):
    ids, values = blobs(shape), np.random.default_rng(1).random(shape)
    whole = label(np.choose(ids, [1, 0, 2]))

    def blocks(array):
        return [array[top : top + step] for top in range(0, len(array), step)]

    numbering = Numbering(blocks(ids), [0, 2])
    labels = np.concatenate([*numbering.labels(blocks(ids))])
    assert np.array_equal(labels, whole) and numbering.count == whole.max() > 5
    assert np.array_equal(number_objects(ids, [0, 2]), whole)

    measures, lengths = Measures(numbering.count, len(shape)), (3, 0.5, 0.25)[-len(shape) :]
    for block in zip(*map(blocks, (labels, ids, values, values / 2)), strict=True):
        measures.add(*block)
    rows = measures.objects(["a", "b", "c"], Spacing(lengths, "mm"))
    for row, region in zip(rows, regionprops(whole, values), strict=True):
        axes = "zyx"[-len(shape) :]
        assert (row["object"], row["area"]) == (region.label, region.area)
        assert row["class"] == "abc"[ids[tuple(region.coords[0])]]
        assert [row[f"centroid_{x}"] for x in axes] == pytest.approx(region.centroid, abs=0.006)
        assert tuple(row[f"box_{x}"] for x in axes) == region.bbox[: len(shape)]
        assert (row["box_height"], row["box_width"]) == region.image.shape[-2:]
        assert row["mean_intensity"] == pytest.approx(region.intensity_mean)
        assert row["confidence"] == pytest.approx(region.intensity_mean / 2, abs=1e-4)
        size = row["physical_area" if len(shape) == 2 else "physical_volume"]
        assert size == pytest.approx(region.area * np.prod(lengths))
        if len(shape) == 2:
            assert row["perimeter"] == pytest.approx(region.perimeter_crofton, abs=0.006)


def test_a_circle_in_oblong_pixels_has_its_perimeter():
    y, x = np.ogrid[-60:60:2, -60:60]
    disc, measures = (np.hypot(y, x) < 50).astype(np.uint8), Measures(1, 2)
    measures.add(disc, disc, disc, disc)
    (row,) = measures.objects(CLASSES, Spacing((2, 1), "um"))
    assert row["physical_perimeter"] == pytest.approx(100 * np.pi, rel=0.02)


def test_predict_writes_labels_and_tables_that_later_calls_add_to():
    save(Path("in/a.png"), scene()), save(Path("in/empty.jpg"), 0 * scene())
    assert not main(["predict", "run", "in", "--out", "out", "--objects"])
    labels = np.asarray(Image.open("out/objects/a.png"))
    assert labels.dtype == np.uint16 and np.array_equal(labels, label(scene() > 100))
    rows = read_csv(Path("out/objects.csv"))
    assert [[row[key] for key in ("path", "object", "class", "area")] for row in rows] == [
        ["a.png", str(number), "=cell", str(area)] for number, area in enumerate((1000, 500, 2), 1)
    ]
    assert (rows[1]["mean_intensity"], rows[1]["confidence"]) == ("150.0", "0.75")
    assert "unit" not in rows[0] and ",'=cell," in Path("out/objects.csv").read_text()
    in_python = Model(Bright(), None).objects("in/a.png")
    assert [{key: str(cell) for key, cell in row.items()} for row in in_python] == rows
    assert Path("out/summary.csv").read_text().splitlines() == [
        "path,class,count,area,fraction",
        "a.png,'=cell,3,1502,0.139074",
        "empty.jpg,'=cell,0,0,0.0",
    ]

    save(Path("in/a.png"), 0 * scene())
    tifffile.imwrite("stack.tif", np.stack([scene(), scene()[::-1]]))
    mmuda.predict("run", ["in/a.png", "stack.tif"], "out", objects=True)
    counts = {row["path"]: row["count"] for row in read_csv(Path("out/summary.csv"))}
    assert counts == {"empty.jpg": "0", "a.png": "0", "stack.tif#1": "3", "stack.tif#2": "3"}
    assert len(read_csv(Path("out/objects.csv"))) == 6
    assert np.array_equal(tifffile.imread("out/objects/stack.tif")[1], label(scene()[::-1] > 100))

    Path("out/objects.csv").write_text("my notes")
    with pytest.raises(mmuda.UserError, match="so it is kept"):
        mmuda.predict("run", "in", "out", objects=True)


def test_more_objects_than_16_bits_hold_go_into_a_tiff():
    pixels = np.zeros((512, 512), np.uint8)
    pixels[::2, ::2] = 255
    mmuda.predict("run", save(Path("dots.png"), pixels), "out", objects=True)
    assert np.array_equal(tifffile.imread("out/objects/dots.tif"), label(pixels))


CORNERS = [(0, 0, 500000, 4000000), (0, 120, 501200, 4000000), (90, 0, 500000, 3999100)]


@pytest.mark.parametrize("by_points", [False, True])
def test_a_scenes_objects_are_whole_across_tiles_and_in_their_place(monkeypatch, by_points):
    points = [rasterio.control.GroundControlPoint(*corner) for corner in CORNERS]
    rasters.geotiff("scene.tif", scene(), **dict(gcps=points, transform=None) if by_points else {})
    monkeypatch.setattr("mmuda.deploy.pages._READ_WHOLE", 0)
    monkeypatch.setattr("mmuda.deploy.mask_files._SPOOLED", 1)
    monkeypatch.setattr("mmuda.models.rows._STRIP", 2000)
    monkeypatch.delattr("mmuda.io.tiffs.Tiff._page")
    assert not mmuda.predict("run", "scene.tif", "out", tile=(32, 32), objects=True).failures
    expected = label(scene() > 100)
    assert np.array_equal(tifffile.imread("out/objects/scene.tif"), expected)
    features = json.loads(Path("out/objects/scene.geojson").read_text())["features"]
    shapes = [
        (rasterio.warp.transform_geom(4326, 32633, own["geometry"]), own["properties"]["object"])
        for own in features
    ]
    drawn = rasterio.features.rasterize(shapes, (90, 120), transform=rasters.PLACE["transform"])
    assert np.array_equal(drawn, expected)
    ring = features[1]["properties"]
    assert (ring["unit"], ring["physical_area"]) == ("m", pytest.approx(50000))
    assert ring["mean_intensity"] == 150
    assert (ring["longitude"], ring["latitude"]) == pytest.approx((15.00945, 36.13841), abs=1e-5)


def test_intensity_leaves_out_bands_with_no_data_and_alpha():
    bands = np.dstack([scene(), scene() // 2, 0 * scene() + 255]).astype(np.float32)
    bands[..., 2] = np.nan
    predictor = Bright()
    predictor.read_with(Scaling("float32"))
    assert [row["mean_intensity"] for row in Model(predictor, None).objects(bands)] == [
        150,
        112.5,
        187.5,
    ]
    predictor.read_with(None)
    Image.fromarray(np.dstack([scene(), 0 * scene() + 255])).save("alpha.png")
    assert Model(predictor, None).objects("alpha.png")[0]["mean_intensity"] == 200


def test_western_longitudes_stay_numbers_when_the_table_grows():
    for name in ("a.tif", "b.tif"):
        mmuda.predict("run", rasters.geotiff(name, scene(), crs="EPSG:32610"), "out", objects=True)
    assert Path("out/objects.csv").read_text().count(",-122.9") == 6


def test_pixel_sizes_are_those_on_the_ground_or_the_slide():
    degrees = rasterio.Affine(1e-4, 0, 10, 0, -1e-4, 60)
    mercator = rasterio.Affine(10, 0, 0, 0, -10, 8399738)  # at 60° north
    rasters.geotiff("degrees.tif", scene(), crs="EPSG:4326", transform=degrees)
    rasters.geotiff("mercator.tif", scene(), crs="EPSG:3857", transform=mercator)
    tifffile.imwrite("fiji.tif", scene(), imagej=True, resolution=(4, 2), metadata={"unit": "um"})
    tifffile.imwrite("a.ome.tif", scene(), metadata={"PhysicalSizeX": 0.2, "PhysicalSizeY": 0.3})
    for name, lengths, unit in [
        ("degrees.tif", (11.14, 5.58), "m"),
        ("mercator.tif", (5, 5), "m"),
        ("fiji.tif", (0.5, 0.25), "um"),
        ("a.ome.tif", (0.3, 0.2), "um"),
    ]:
        assert spacing_of(open_raster(name)) == (pytest.approx(lengths, rel=0.005), unit)


@pytest.mark.parametrize(
    "lines", ["background\ncell", "background 0 0 0\ncell 255 255 255", "bg 9 9 9\ncell 200 0 0"]
)
def test_masks_have_colours_and_are_read_back_as_their_ids(monkeypatch, lines):
    Path("classes.txt").write_text(lines)
    classes = class_list(Path("classes.txt"), Path(), ())
    monkeypatch.setattr(Bright, "palette", classes.colours or Bright.palette)
    mmuda.predict("run", save(Path("in/a.png"), scene()), "out")
    mask, ids = Image.open("out/masks/a.png"), scene() > 100
    assert np.array_equal(mask, ids)
    assert np.array_equal(mask.convert("RGB"), np.array(Bright.palette)[1 * ids])
    found = find_masks(Path("in"), [Path("a.png")], Path("out/masks"), classes, (), None, None)
    assert not found.doubts and np.array_equal(found.masks[Path("a.png")].read(0), ids)
    assert (
        mmuda.score("out/masks", shutil.copytree("out/masks", "copy"), "classes.txt")["mIoU"] == 100
    )


def test_an_overlay_outlines_objects_and_leaves_the_background():
    image, ids = np.dstack([scene()] * 3), (scene() > 100).astype(np.uint8)
    shown = outlined(image, ids, [(0, 0, 255), (255, 0, 0)], CLASSES)
    assert np.array_equal(shown[ids == 0], image[ids == 0])
    assert shown[5, 12].tolist() == [255, 0, 0] and shown[20, 15].tolist() == [214, 150, 150]
    assert object_classes(["sky", "road", "car"]) == [0, 1, 2]
    assert object_classes(["cat", "Background", "dog"]) == [0, 2]


@pytest.mark.parametrize(
    ("name", "format"), [("x.pt", "onnx"), ("x.onnx", "mmseg"), ("x.h5", None)]
)
def test_export_refuses_an_ending_that_is_not_its_formats(name, format):
    with pytest.raises(mmuda.UserError, match="--format"):
        mmuda.export("run", name, format=format)

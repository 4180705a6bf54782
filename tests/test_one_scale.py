"""Files of different pixel sizes come to one scale, and thin classes stay in sight."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from mmengine.registry import init_default_scope
from volumes import save

from mmuda.io.scaling import Scaling
from mmuda.planner import students
from mmuda.planner.config import build_config
from mmuda.planner.data.checks import check_inputs
from mmuda.planner.data.inputs import Inputs
from mmuda.planner.data.profile import DataProfile, DomainProfile
from mmuda.planner.geometry import why_one_scale
from mmuda.planner.rules import Choices, Hardware, make_plan
from mmuda.registry import DATASETS
from mmuda.runs.input_spec import InputSpec
from mmuda.utils.errors import UserError

GEOMETRIES = [Choices(backbone="dinov2-s"), Choices(backbone="dinov2-s-native")]
GEOMETRIES += [Choices(tile=(96, 96)), Choices(backbone="r18", size=(64, 96))]


def square(folder, name, kind, pixel, extent):
    """A square of 24 units in the middle of a scene of `extent` units."""
    rows, columns = (
        abs((np.arange(round(length / side)) + 0.5) * side - length / 2) < 12
        for side, length in zip(pixel, extent, strict=True)
    )
    ids = np.outer(rows, columns).astype(np.uint8)
    image = 200 * ids + np.random.default_rng(sum(extent)).integers(9, size=ids.shape, dtype="u1")
    for part, values in ((folder, image), (f"{folder}-masks", ids)):
        if kind == "volume":
            save(f"{part}/{name}.nii", values[None], (*pixel[::-1], 9))
            continue
        Path(part).mkdir(exist_ok=True)
        place = dict(
            crs="EPSG:32633", transform=rasterio.Affine(pixel[1], 0, 5e5, 0, -pixel[0], 5e6)
        )
        shape = dict(height=len(rows), width=len(columns), count=1, dtype="uint8")
        with rasterio.open(f"{part}/{name}.tif", "w", **shape, **place) as file:
            file.write(values, 1)


@pytest.fixture(params=["volume", "geotiff"])
def data(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("classes.txt").write_text("background\nsquare\n")
    square("source", "a", request.param, (0.5, 0.5), (72, 96))
    square("source", "b", request.param, (3, 1.5), (96, 72))
    square("target", "c", request.param, (1, 1), (64, 80))
    square("target", "d", request.param, (1, 1), (80, 80))
    square("val", "e", request.param, (2, 2), (60, 92))
    places = dict(source="source", source_masks="source-masks", val="val", val_masks="val-masks")
    inputs = Inputs.of(**places, target="target", classes="classes.txt")
    findings = check_inputs(inputs)
    assert not findings.problems
    return findings.profile, inputs


def sides(pixels):
    bright = np.asarray(pixels) > 128
    return bright.any(1).sum(), bright.any(0).sum()


@pytest.mark.parametrize("choices", GEOMETRIES)
def test_an_object_has_one_size_in_every_file(data, choices, monkeypatch):
    monkeypatch.setattr("random.uniform", lambda *bounds: 0)
    monkeypatch.setattr("numpy.random.uniform", lambda *bounds: np.zeros(2))
    cfg = build_config(make_plan(*data, Hardware(), choices))
    loaders = {role: cfg.train_dataloader[role] for role in ("source", "target")}
    tested = []
    for loader in (*loaders.values(), cfg.val_dataloader):
        steps = [step for step in cfg.test_pipeline if step["type"] != "LoadMask"]
        tested += [
            sides(s["inputs"][0]) for s in DATASETS.build(loader.dataset | {"pipeline": steps})
        ]
    assert len(tested) == 5 and (np.ptp(tested, axis=0) <= 1 + 0.05 * np.mean(tested)).all()

    (scored,) = DATASETS.build(cfg.val_dataloader.dataset)
    assert scored["data_samples"].gt_sem_seg.shape == scored["data_samples"].ori_shape == (30, 46)
    trained = [*DATASETS.build(loaders["source"].dataset)]
    assert len({sample["inputs"].shape for sample in trained}) == 1
    for sample in trained:
        agrees = (sample["inputs"][0] > 128) == sample["data_samples"].gt_sem_seg.data[0]
        assert agrees.float().mean() > 0.98


def test_the_plan_says_what_it_resamples(data):
    assert (
        why_one_scale(data[0])
        .replace("mm", "m")
        .startswith(
            "A pixel is 0.5 m to 3 m in the source and 1 m in the target. Every image is first "
            "resampled to 1 m a pixel"
        )
    )


def plan(images, thinnest, pixels=(None, None), others=(), **choices):
    init_default_scope("mmuda")
    widths = dict(ground=300, a=90, b=90, c=90, wire=thinnest)
    source, target = (
        DomainProfile(
            [images, *others],
            shares=widths,
            thickness=widths,
            pixel_sides=[side and (side, side)] * (1 + len(others)),
        )
        for side in pixels
    )
    profile = DataProfile("segmentation", [*widths], dict(source=source, target=target))
    inputs = Inputs.of(source=".", target=".", source_masks=".", classes="classes.txt")
    return make_plan(profile, inputs, Hardware(), Choices(**choices))


@pytest.mark.parametrize("backbone", ["dinov2-s", "dinov2-s-native"])
def test_one_thin_class_among_many_keeps_its_size(backbone):
    assert plan((1200, 1200), 6, backbone=backbone).views.size == pytest.approx((700, 700), abs=8)
    assert plan((1200, 1200), 60, backbone=backbone).views.size[0] <= 640
    assert plan((4000, 4000), 6, backbone=backbone).input_spec.windows


@pytest.mark.parametrize("backbone", ["dinov2-s", "dinov2-s-native"])
def test_a_size_that_would_lose_a_class_is_refused_with_one_that_does_not(backbone):
    with pytest.raises(UserError, match=r"objects of wire.* 701x701 or more"):
        plan((1200, 1200), 6, backbone=backbone, size=(200, 200))
    assert plan((1200, 1200), 6, backbone=backbone, size=(701, 701)).views.size == (701, 701)


@pytest.mark.parametrize("side", [160, 320, 900])
def test_stating_a_pixel_size_does_not_change_how_much_the_usual_image_is_enlarged(side):
    usual = plan((side, side), 90).views.size
    stated = plan((side, side), 90, (1, 1), others=[(side, side), (3 * side // 2,) * 2])
    spec = stated.input_spec
    assert spec.scaling.in_proportion((side, side), spec.size) == pytest.approx(usual, abs=16)


def test_a_coarse_target_is_enlarged_for_a_thin_class():
    assert plan((200, 200), 70, (1, 4)).input_spec.scaling.pixel_size == 4
    assert plan((200, 200), 7, (1, 4)).input_spec.scaling.pixel_size == 2


def test_a_wrong_unit_is_refused():
    with pytest.raises(UserError, match="its unit"):
        plan((200, 200), 70, (1e-6, 1e-3))


def test_a_student_keeps_the_planned_pixel_size():
    scaling = Scaling(pixel_size=1e-3, frame=(192, 192))
    spec = InputSpec((), (), scaling=scaling, size=(384, 384), image_sides=(100, 150))
    recipe = students.STUDENTS["segmentation"]["r18"]
    assert students._geometry("segmentation", recipe, spec, None)[1].size == (192, 192)

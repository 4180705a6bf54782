"""Predicting volumes, measuring their objects, and suggesting their slices."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from skimage.measure import regionprops
from volumes import CLASSES, NUMBER, PATIENT, labels, save, scan, series

import mmuda
from mmuda.apis import predict as predicting
from mmuda.apis.suggest import _piece_of
from mmuda.cli import main
from mmuda.datasets.geometry import at_one_scale
from mmuda.deploy.base import TILE, BasePredictor
from mmuda.deploy.model import Model
from mmuda.deploy.pages import pages_of
from mmuda.deploy.resampling import Resampled
from mmuda.io.palettes import palette_for
from mmuda.io.rasters import open_raster
from mmuda.io.scaling import Scaling
from mmuda.io.tables import read_csv
from mmuda.models.rows import Rows
from mmuda.runs.choice import Chosen
from mmuda.runs.input_spec import InputSpec
from mmuda.runs.results import read_results

IDS = labels()
SCAN = scan(IDS)
UNITS = Scaling("float32", 1, [1], [0], [900])


class ByValue(BasePredictor):
    """Gives back the labels that `scan` was drawn from."""

    task, classes, meta = "segmentation", CLASSES.split(), {}
    palette = palette_for(classes)

    label_table = None

    def __init__(self):
        super().__init__(self, None, InputSpec((0,) * 3, (1,) * 3, scaling=UNITS), TILE)

    def probabilities(self, image):
        raise NotImplementedError

    def _of_page(self, page):
        return self._of_pixels(page.rows())

    def _of_pixels(self, pixels):
        middles = torch.tensor([150, 450, 750]).view(1, 3, 1, 1) * 255 / 900
        return Rows.of(-abs(torch.from_numpy(pixels[..., 0]) - middles))


@pytest.fixture
def by_value(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opened = ByValue(), Chosen(Path(), None, "", "")
    monkeypatch.setattr(predicting, "open_predictor", lambda *_: opened)
    return Model(*opened)


def voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def assert_same(path, other):
    own, theirs = map(sitk.ReadImage, (path, other))
    assert own.IsSameImageGeometryAs(theirs)
    np.testing.assert_array_equal(voxels(path), voxels(other))


@pytest.mark.parametrize(
    ("name", "orient"), [("a.nii.gz", "RAS"), ("a.nii", "LPS"), ("a.nrrd", "SAL"), ("a.mha", "PIR")]
)
def test_a_mask_and_its_objects_have_the_scans_geometry(by_value, name, orient):
    file, truth = save(f"in/{name}", SCAN, orient=orient), save("truth.mha", IDS, orient=orient)
    assert not mmuda.predict("run", "in", "out", objects=True).failures
    assert_same(f"out/masks/{name}", truth)
    assert len([*Path("out/overlays/a").iterdir()]) == 4
    np.testing.assert_array_equal(by_value(file), voxels(truth))

    rows, numbers = by_value.objects(file), sitk.ReadImage(f"out/objects/{name}")
    assert [{k: str(v) for k, v in row.items()} for row in rows] == read_csv(
        Path("out/objects.csv")
    )
    regions = regionprops(sitk.GetArrayFromImage(numbers), voxels(file))
    assert [row["class"] for row in rows] == ["organ", "lesion"]
    for row, region in zip(rows, regions, strict=True):
        assert row["physical_volume"] == pytest.approx(region.area * 1.5 * 1.5 * 6)
        assert [row[f"box_{axis}"] for axis in "zyx"] == list(region.bbox[:3])
        assert row["mean_intensity"] == pytest.approx(region.intensity_mean)
        place = numbers.TransformContinuousIndexToPhysicalPoint(region.centroid[::-1])
        assert [row["left"], row["posterior"], row["superior"]] == pytest.approx(place, abs=0.05)


def test_a_series_gives_nifti_under_its_folders_name(by_value):
    series("in/case.1", SCAN)
    series("in/flat", SCAN[2:3], names=["x.dcm"], ImageOrientationPatient=[0, 1, 0, 1, 0, 0])
    series("in/gap", SCAN[:3], depths=[0, 1, 3])
    outcome = mmuda.predict("run", "in", "out", objects=True)
    assert ["unevenly" in reason for reason in outcome.failures.values()] == [True]
    assert_same("out/masks/case.1.nii.gz", save("truth.mha", IDS))
    np.testing.assert_array_equal(voxels("out/masks/flat/x.nii.gz"), IDS[2:3])
    lesion = read_csv(Path("out/objects.csv"))[-1]
    assert (lesion["path"], lesion["physical_area"]) == ("flat/x.nii.gz", "144.0")
    assert (lesion["box_x"], lesion["box_y"]) == ("10", "12")
    for number, given in enumerate(["in/case.1", "in/case.1/IM4"]):
        mmuda.predict("run", given, f"out{number}")
        assert_same(f"out{number}/masks/case.1.nii.gz", "truth.mha")


@pytest.mark.parametrize("pixel_size", [0.7e-3, 4e-3])
def test_a_page_is_resampled_as_in_training_however_it_is_read(tmp_path, pixel_size):
    raster = open_raster(save(tmp_path / "a.mha", SCAN, spacing=(1, 1.5, 6)))
    page = next(pages_of(raster, replace(UNITS, pixel_size=pixel_size)))
    trained, resampled = at_one_scale(page.rows(), page.scaling, raster), Resampled(**vars(page))
    strips = [resampled.rows(top, top + 4) for top in range(0, resampled.size[0], 4)]
    np.testing.assert_allclose(np.concatenate(strips), trained, atol=0.01)


def test_a_volumes_only_slice_is_suggested_as_a_page(tmp_path):
    info = {"img_path": save(tmp_path / "a.mha", SCAN[:1])}
    assert _piece_of(info, "segmentation").name(Path("a.mha")) == Path("a_page1.png")
    assert _piece_of(info, "classification").page is None


def test_a_run_on_volumes_from_start_to_end(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("classes.txt").write_text(CLASSES)
    save("source/a.nii.gz", SCAN, spacing=(2, 2, 6))
    save("masks/a.nii.gz", IDS, spacing=(2, 2, 6))
    series("target/b", scan(IDS[:, ::-1], 1))
    geometry = dict(spacing=(1, 1.2, 6), orient="SAL")
    save("val/c.nrrd", scan(IDS, 2), **geometry)
    save("truth/c.nrrd", IDS, **geometry)
    data = dict(source="source", source_masks="masks", classes="classes.txt", target="target")
    data |= dict(val="val", val_masks="truth", backbone="unet-r18", size=(48, 48))
    options = dict(iters=2, baseline=False, cfg_options={"model.pretrained": None})
    mmuda.adapt(**data, **options, out="run")

    scored = read_results(Path("run"))["metrics"]["per_class_dice_by_volume"]["c.nrrd"]
    mmuda.predict("run", ["val", "target"], "predicted", objects=True)
    again = mmuda.score("predicted/masks/val", "truth", "classes.txt")["per_class_dice"]
    assert again == pytest.approx(scored, abs=2)

    assert not main(["suggest", "run", "-n", "2", "--out", "to_label"])
    assert_same("to_label/images/b.nii.gz", save("b.mha", scan(IDS[:, ::-1], 1)))
    chosen = sorted(int(row["slice"]) - 1 for row in read_csv(Path("to_label/slices.csv")))
    guessed, predicted = (
        voxels(f"{f}/b.nii.gz") for f in ("to_label/masks", "predicted/masks/target")
    )
    assert len(chosen) == 2 and not np.delete(guessed, chosen, 0).any()
    assert np.mean(guessed[chosen] == predicted[chosen]) > 0.95
    guessed[chosen] = IDS[1:3]
    save("to_label/masks/b.nii.gz", guessed)
    places = {name: data[name] for name in ("source", "source_masks", "classes", "target")}
    findings = mmuda.check(**places, target_masks="to_label/masks")
    assert not findings.problems
    assert [sample.page for sample in findings.samples_of("labelled_target")] == chosen

    assert not main(["judge", "run", "--val", "val", "--val-masks", "truth"])
    judged = read_results(Path("run"))["metrics"]["per_class_dice_by_volume"]["c.nrrd"]
    assert judged == pytest.approx(scored, abs=0.1)
    assert not main(["distill", "run", "--out", "small", "--iters", "2", "--pretrained", "none"])
    assert "c.nrrd" in read_results(Path("small"))["metrics"]["per_class_dice_by_volume"]
    assert not mmuda.predict("small", "val", "by_student").failures
    assert voxels("by_student/masks/c.nrrd").shape == voxels("truth/c.nrrd").shape

    written = [f for f in Path().rglob("*") if f.is_file() and f.parts[0] != "target"]
    texts = [f.read_bytes() for f in written] + ["".join(capfd.readouterr()).encode()]
    texts += [str(sitk.ReadImage(f)).encode() for f in written if f.suffix == ".gz"]
    assert not any(secret.encode() in text for secret in (PATIENT, NUMBER) for text in texts)

"""Reading volumes, their masks, and nnU-Net's folders."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image
from pydicom.data import get_testdata_file
from scipy.spatial.transform import Rotation
from volumes import CLASSES, labels, save, scan, series

import mmuda
from mmuda.datasets.folders import MaskFolders
from mmuda.datasets.holding_out import held_out_indices
from mmuda.datasets.labelled_target import LabelledTarget
from mmuda.datasets.scenes import read_sample
from mmuda.datasets.transforms import LoadMask, read_labels
from mmuda.evaluation.bootstrap import Tallies, paired_gain
from mmuda.io.listing import images_in
from mmuda.io.rasters import open_raster
from mmuda.io.volume_writing import write_volume
from mmuda.io.volumes import Volume
from mmuda.utils.errors import UserError

IDS = labels()
SCAN = scan(IDS)


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("classes.txt").write_text(CLASSES)


def slices(path):
    raster = open_raster(path)
    return np.stack([raster.read(page)[..., 0] for page in range(raster.pages)])


def dataset(scaling=None):
    about = dict(scaling=scaling or {}, pipeline=[LoadMask()])
    return MaskFolders(".", "images", "classes.txt", "masks", **about)


def masks():
    own = dataset()
    return np.stack([read_labels(own.get_data_info(index)) for index in range(len(own))])


def checked(**places):
    usual = dict(source="images", source_masks="masks", classes="classes.txt", target="images")
    return mmuda.check(**usual | places)


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("orient", ["LPS", "RAS", "SAL", "PIR"])
def test_a_scan_has_the_same_slices_however_it_is_stored(ending, orient):
    path = save(f"a{ending}", SCAN, orient=orient)
    np.testing.assert_array_equal(slices(path), SCAN)
    assert open_raster(path).pixel_size == pytest.approx(1.5e-3)
    write_volume(Path(f"b{ending}"), SCAN, open_raster(path).grid)
    own, written = (sitk.ReadImage(f"{name}{ending}") for name in "ab")
    assert not sitk.GetArrayFromImage(own - written).any()  # ITK subtracts only on one grid.


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.8, 0.8, 0.5), (4, 1, 1), (1, 4, 1)])
@pytest.mark.parametrize("degrees", [0, 30, 45])
def test_the_slices_are_the_thick_ones_or_else_axial(spacing, degrees):
    turn = Rotation.from_euler("x", degrees, degrees=True).as_matrix()
    image = sitk.ReadImage(save("a.mha", SCAN, spacing, direction=turn))
    sitk.WriteImage(sitk.Flip(sitk.PermuteAxes(image, [2, 0, 1]), [True, False, True]), "b.mha")
    np.testing.assert_array_equal(slices("a.mha"), slices("b.mha"))
    if degrees < 45:
        assert len(slices("a.mha")) == {(4, 1, 1): 48, (1, 4, 1): 40}.get(spacing, 4)


def test_a_volume_is_decoded_once(monkeypatch):
    calls, decode = [], Volume._decoded
    monkeypatch.setattr(Volume, "_decoded", lambda self: calls.append(1) or decode(self))
    save("a.nii.gz", SCAN)
    assert slices("a.nii.gz").shape == slices("a.nii.gz").shape and len(calls) == 1


def test_a_series_is_ordered_by_place_and_rescaled_file_by_file():
    folder = series("images/p1", SCAN, slopes=[1, 2, 0.5, 1])
    series("images/p1", SCAN[:2], names=["1.2.840.1", "1.2.840.2"])
    (folder / "README").write_text("no image")
    assert images_in(Path("images")) == [Path("p1/1.2.840.1"), Path("p1/IM0")]
    units = SCAN * np.reshape([1, 2, 0.5, 1], (4, 1, 1)) - 1024
    np.testing.assert_array_equal(slices(folder / "IM0"), units)
    assert open_raster(folder / "IM0").grid == open_raster(save("a.mha", SCAN)).grid


def test_a_series_in_time_is_a_volume_for_each_moment():
    series("images", np.concatenate([SCAN[:2], SCAN[2:]]), depths=[0, 1, 0, 1])
    found = [slices("images" / name) for name in images_in(Path("images"))]
    np.testing.assert_array_equal(found, [SCAN[2:], SCAN[:2]])


def test_monochrome1_is_inverted():
    series("images", SCAN, PhotometricInterpretation="MONOCHROME1")
    assert np.ptp(slices("images/IM0") + SCAN) == 0


@pytest.mark.parametrize(
    "name",
    [
        "CT_small.dcm",
        "MR_small.dcm",
        "MR_small_RLE.dcm",
        "MR_small_expb.dcm",
        "SC_rgb_rle.dcm",
        "SC_rgb_small_odd.dcm",
    ],
)
def test_dicom_files_are_read_as_pydicom_reads_them(name):
    file = pydicom.dcmread(shutil.copy(get_testdata_file(name, download=False), "a.dcm"))
    values = np.atleast_3d(pydicom.pixels.apply_modality_lut(file.pixel_array, file))
    np.testing.assert_array_equal(open_raster("a.dcm").read(), values)


@pytest.mark.parametrize(
    "name", ["SC_rgb_rle_16bit.dcm", "SC_rgb_rle_32bit_2frame.dcm", "rtdose_expb.dcm"]
)
def test_dicom_files_that_would_be_scrambled_are_refused(name):
    shutil.copy(get_testdata_file(name, download=False), "a.dcm")
    with pytest.raises(UserError, match=r"a\.dcm has .* decodes wrongly"):
        open_raster("a.dcm").read()


@pytest.mark.parametrize("name", ["a.nii.gz", "a_seg.nrrd", "a.seg.nrrd", "a.mha"])
def test_a_mask_is_placed_by_its_geometry(name):
    save("images/a.nii.gz", SCAN, orient="SAL")
    save(f"masks/{name}", IDS, orient="RAS")
    np.testing.assert_array_equal(masks(), IDS)
    save(f"masks/{name}", IDS[1:, 4:30, 6:], origin=(-11, 37, 13), orient="PIR")
    np.testing.assert_array_equal(masks(), IDS)


@pytest.mark.parametrize(
    ("geometry", "problem"),
    [(dict(origin=(0, 0, 0), spacing=(1, 1, 1)), "no geometry"), (dict(origin=(40, 31, 7)), "out")],
)
def test_a_mask_that_lies_elsewhere_is_refused(geometry, problem):
    save("images/a.nii.gz", SCAN)
    save("masks/a.nii.gz", IDS, **geometry)
    (found,) = checked().problems
    assert problem in found and "CopyInformation" in found


def test_beyond_a_cropped_mask_of_numbered_objects_lies_background():
    Path("classes.txt").write_text("background\ncell\n")
    save("images/a.nii.gz", SCAN)
    save("masks/a.nii.gz", IDS[1:, 4:30, 6:], origin=(-11, 37, 13))
    assert "--mask-threshold 0" in checked().problems[0]
    shares = checked(mask_threshold=0).shares["source"]
    assert shares == pytest.approx(dict(background=(IDS == 0).mean(), cell=(IDS > 0).mean()))


def test_labels_that_a_slope_has_left_nearly_whole_are_read():
    save("images/a.nii.gz", SCAN)
    save("masks/a.nii.gz", IDS * 0.99998 + 1e-8)
    np.testing.assert_array_equal(masks(), IDS)
    save("masks/a.nii.gz", IDS * 0.6)
    assert "0.6, 1.2" in checked().problems[0]


@pytest.mark.parametrize("orient", ["LPS", "RAS"])
def test_a_folder_for_each_class_takes_volumes_of_one_slice(orient):
    def write(part):
        save("images/a.nii.gz", SCAN[part], orient=orient)
        for index, name in enumerate(["organ", "lesion"], 1):
            save(f"masks/{name}/a.nii.gz", np.uint8(IDS[part] == index), orient=orient)

    write(np.s_[2:3])
    np.testing.assert_array_equal(masks(), IDS[2:3])
    write(np.s_[:])
    assert "Join the classes in one mask" in checked().problems[0]


def test_a_mask_that_is_named_for_a_volumes_only_slice_lies_as_that_is_shown():
    save("target/b.nii.gz", SCAN[2:3], orient="RAS")
    Path("drawn").mkdir()
    Image.fromarray(IDS[2]).save("drawn/b.nii_page1.png")
    labelled = LabelledTarget(["target"], ["drawn"], "classes.txt", CLASSES.split(), scaling={})
    np.testing.assert_array_equal(read_labels(labelled.get_data_info(0)), IDS[2])


def test_a_slices_mask_that_fits_two_series_is_refused():
    save("images/a.nii.gz", SCAN)
    save("masks/a.nii.gz", IDS)
    for seed in (1, 2):
        series("target", scan(IDS, seed), names=[f"1.2.{seed}{z}" for z in range(4)])
    Path("drawn").mkdir()
    Image.fromarray(IDS[2]).save("drawn/1.2_page3.png")
    assert "could be of" in checked(target="target", target_masks="drawn").problems[0]


def test_a_mask_with_no_geometry_is_in_the_order_of_the_file():
    save("images/a.nii.gz", SCAN, orient="RAI")
    Path("masks").mkdir()
    tifffile.imwrite("masks/a.tif", IDS[::-1, ::-1, ::-1], photometric="minisblack")
    np.testing.assert_array_equal(masks(), IDS)


def test_a_series_takes_a_volume_or_a_picture_for_each_file():
    series("images/p1/t2", SCAN, names=["c.dcm", "a.dcm", "d.dcm", "b.dcm"])
    mask = save("masks/p1.nii.gz", IDS, orient="RAS")
    np.testing.assert_array_equal(masks(), IDS)
    mask.unlink()
    Path("masks/p1/t2").mkdir(parents=True)
    for name, ids in zip("cadb", IDS, strict=True):
        Image.fromarray(ids).save(f"masks/p1/t2/{name}.png")
    np.testing.assert_array_equal(masks(), IDS)


def test_a_series_with_a_missing_file_takes_no_volume():
    series("images/p1", SCAN[[0, 1, 3]], depths=[0, 1, 3])
    save("masks/p1.nii.gz", IDS)
    assert "unevenly spaced" in checked().problems[0]


def scaled(findings, role, path):
    scaling = findings.profile.domains[role].scalings[0]
    return read_sample(dict(img_path=path, page=2, scaling=scaling))[0]


def test_each_mri_is_scaled_by_its_own_values():
    save("images/a.nii.gz", SCAN)
    save("masks/a.nii.gz", IDS)
    save("target/b.nii.gz", np.pad(3.5 * SCAN + 2000, ((0, 0), (20, 20), (0, 0))))
    save("target/c.nii.gz", (SCAN // 4).astype(np.uint8))
    findings = checked(target="target")
    own = scaled(findings, "source", "images/a.nii.gz")
    assert not findings.problems and own.min() < 5 and own.max() > 250
    np.testing.assert_allclose(scaled(findings, "target", "target/b.nii.gz")[20:-20], own, atol=1)
    np.testing.assert_allclose(scaled(findings, "target", "target/c.nii.gz"), own, atol=4)


def test_ct_keeps_its_units_in_both_domains():
    units = np.choose(IDS, [-1000, 40, 150]) + SCAN % 20
    save("images/a.nii.gz", units.astype(np.int16))
    save("masks/a.nii.gz", IDS)
    save("target/b.nii.gz", np.where(IDS == 2, 1500, units).astype(np.int16))
    findings = checked(target="target")
    own = scaled(findings, "source", "images/a.nii.gz")[IDS[2] == 1]
    np.testing.assert_array_equal(scaled(findings, "target", "target/b.nii.gz")[IDS[2] == 1], own)
    assert np.ptp(own) > 10


@pytest.mark.parametrize("ending", [".nii.gz", ".png"])
def test_an_nnunet_folder_is_a_source(ending):
    def write(name, voxels):
        Path("raw", name).parent.mkdir(parents=True, exist_ok=True)
        if ending == ".png":
            return Image.fromarray(voxels[2].astype(np.uint8)).save(f"raw/{name}.png")
        save(f"raw/{name}.nii.gz", voxels)

    for number, case in enumerate(["imagesTr/a", "imagesTr/b", "imagesTs/c"]):
        for channel in range(2):
            write(f"{case}_000{channel}", scan(IDS, 2 * number + channel) // 4)
    for case in "ab":
        write(f"labelsTr/{case}", IDS)
    names = dict(background=0, organ=1, lesion=2)
    about = dict(channel_names={"0": "T1", "1": "T2"}, labels=names, file_ending=ending)
    Path("raw/dataset.json").write_text(json.dumps(about))
    findings = mmuda.check(source="raw", target="raw/imagesTs")
    assert (findings.problems, findings.warnings, findings.classes) == ([], [], list(names))
    assert len(findings.sizes["source"]) == (2 if ending == ".png" else 8)
    second = open_raster(f"raw/imagesTs/c_0000{ending}").read(0 if ending == ".png" else 2)[..., 1]
    np.testing.assert_array_equal(second, scan(IDS, 5)[2] // 4)


def test_nnunet_regions_and_a_single_file_are_refused_with_the_cure():
    save("images/a.nii.gz", SCAN)
    save("masks/a.nii.gz", IDS)
    regions = dict(background=0, whole=[1, 2], lesion=2)
    Path("regions.json").write_text(json.dumps(dict(labels=regions)))
    assert "one class for each value" in checked(classes="regions.json").problems[0]
    with pytest.raises(UserError, match="Give a folder that holds it"):
        checked(target="images/a.nii.gz")


def test_numbered_files_are_not_always_channels():
    for number in range(3):
        save(f"images/scan_000{number}.nii.gz", SCAN)
    assert len(images_in(Path("images"))) == 3


def test_slices_with_nothing_drawn_are_unlabelled():
    save("images/a.nii.gz", SCAN)
    save("masks/a.nii.gz", IDS)
    save("target/b.nii.gz", scan(IDS, 1))
    save("drawn/b.nii.gz", IDS * np.reshape([0, 0, 1, 0], (4, 1, 1)).astype(np.uint8), orient="RAI")
    places = dict(target="target", target_masks="drawn")
    findings = checked(**places)
    assert [sample.page for sample in findings.samples_of("labelled_target")] == [2]
    assert findings.shares["labelled_target"]["lesion"] == (IDS[2] == 2).mean()
    assert len(checked(**places, undrawn_is_empty=True).samples_of("labelled_target")) == 4
    save("drawn/b.nii.gz", IDS * (np.arange(48) == 12).astype(np.uint8))
    assert "cross the slices" in checked(**places).problems[0]


def test_a_scan_may_not_both_train_and_score():
    series("images/p1", SCAN[:2], uid="1.2.3")
    save("masks/p1.nii.gz", IDS[:2])
    series("val/p2", scan(IDS, 1)[2:], depths=[2, 3], uid="1.2.3")
    save("val/copy.nrrd", SCAN[:2], orient="SAL")
    save("truth/p2.nii.gz", IDS)
    save("truth/copy.nrrd", IDS)
    problems = checked(val="val", val_masks="truth").problems
    assert len(problems) == 2 and all("also in the source" in problem for problem in problems)


def test_volumes_are_held_out_whole():
    for number in range(9):
        save(f"images/{number}.mha", SCAN)
        save(f"masks/{number}.mha", IDS)
    assert held_out_indices(dataset(), 3) == [16, 17, 18, 19]


def test_the_bootstrap_draws_volumes_and_not_slices():
    truth, wrong = np.array([0, 1]), np.array([1, 0])
    before = [(truth, truth)] * 30 + [(wrong, truth)] * 120

    def interval(subjects):
        pair = (Tallies(own, 2, subjects=subjects) for own in (before, before[::-1]))
        return np.ptp(paired_gain(*pair, "mIoU", "ab")["interval"])

    assert interval(np.arange(150) // 30) > 3 * interval(None)


def test_score_gives_the_dice_of_each_volume():
    for name, predicted in dict(a=IDS, b=IDS.clip(max=1)).items():
        save(f"masks/{name}.nii.gz", IDS)
        save(f"predicted/{name}.nrrd", predicted, orient="SAL")
    scores = mmuda.score("predicted", "masks", "classes.txt")
    organ = 200 * (IDS == 1).sum() / ((IDS == 1).sum() + (IDS > 0).sum())
    expected = dict(background=100, organ=organ, lesion=0)
    assert scores["per_class_dice_by_volume"]["b.nrrd"] == pytest.approx(expected)
    assert scores["volume_Dice"] == pytest.approx((100 + organ / 2) / 2)


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_file_that_is_cut_short_is_named(ending):
    path = save(f"a{ending}", SCAN)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(UserError, match=f"a{ending}"):
        slices(path)


def test_a_fourth_axis_is_refused_with_the_cure():
    sitk.WriteImage(sitk.JoinSeries([sitk.GetImageFromArray(SCAN)] * 2), "a.nii.gz")
    with pytest.raises(UserError, match="NAME_0000"):
        open_raster("a.nii.gz")


def test_the_missing_extra_is_named(monkeypatch):
    path = save("a.nii.gz", SCAN)
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    with pytest.raises(UserError, match=r"mmuda\[volumes\]"):
        open_raster(path)

"""`mmuda.adapt` on data that a program holds."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder

import mmuda
from mmuda.apis.adapted import Adapted
from mmuda.datasets.demo_scenes import draw_scene
from mmuda.datasets.label_sets import DEMO
from mmuda.io import in_memory
from mmuda.io.listing import images_in
from mmuda.io.mask_pixels import read_pixels
from mmuda.io.rasters import open_raster
from mmuda.planner.new_run import NewRun
from mmuda.runs.guesses import MaskDigest
from mmuda.runs.record import read_record

CLASSES = list(DEMO)


def scenes(seed, count, hazy=False):
    rng = np.random.default_rng(seed)
    return map(np.stack, zip(*(draw_scene(rng, hazy) for _ in range(count)), strict=True))


def as_tensors(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


IMAGES, MASKS = scenes(0, 6)
TARGET, TARGET_MASKS = scenes(1, 6, hazy=True)
VAL, VAL_MASKS = scenes(2, 5, hazy=True)
PAIRS = list(zip(IMAGES, MASKS, strict=True))


def saved(folder, arrays, name="{}.png"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder, name.format(index)) for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        Image.fromarray(array).save(path)
    return paths


def files_in(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


class Checked(Exception):
    pass


@pytest.fixture
def read(monkeypatch):
    """What the check finds: for each role, the digest and the label of each image, in order."""
    check = NewRun.check

    def stop(run):
        findings = check(run)
        samples = {role: findings.samples_of(role) for role in run.inputs.roles}
        raise Checked(
            {role: [(s.image.digest, s.label) for s in own] for role, own in samples.items()}
        )

    def read(source=PAIRS, target=TARGET, **options):
        with pytest.raises(Checked) as stopped:
            mmuda.adapt(source, target, "run", **{"classes": CLASSES} | options)
        return stopped.value.args[0]

    monkeypatch.setattr(NewRun, "check", stop)
    return read


class Stream(IterableDataset):
    def __iter__(self):
        return iter(PAIRS)


@pytest.mark.parametrize("dtype", "u1 i1 u2 >u2 i2 u4 i4 i8 f2 f4 f8".split())  # noqa: SIM905
@pytest.mark.parametrize("bands", [1, 2, 3, 4, 13])
def test_stored_values_read_back_unchanged(dtype, bands, tmp_path):
    values = np.random.default_rng(0).uniform(-1e3, 6e4, (20, 24, bands))
    image = (values if "f" in dtype else values.astype(int)).astype(dtype)
    for number, given in enumerate((image, np.moveaxis(image, 2, 0))):
        pixels = in_memory.image_pixels(given, "image")
        raster = open_raster(in_memory.write_losslessly(tmp_path / str(number), pixels))
        assert raster.pages == 1
        assert np.array_equal(raster.read(), image)
        assert np.array_equal(raster.read(window=(2, 3, 5, 7)), image[2:7, 3:10])


@pytest.mark.parametrize("values", [(False, True), (0, 255), (-100, 1000), (0.0, np.nan)])
def test_a_mask_keeps_its_values(values, tmp_path):
    mask = np.array(values)[np.eye(20, 24, dtype=int)]
    file = in_memory.write_losslessly(
        tmp_path / "mask", in_memory.mask_pixels(torch.from_numpy(mask)[None], "mask")
    )
    assert np.array_equal(read_pixels(file).channels[..., 0], mask, equal_nan=True)


def test_every_form_is_read_as_the_same_folders_are(read):
    images, masks = saved("images", IMAGES), saved("masks", MASKS, "{}_mask.png")
    targets = saved("target", TARGET)
    Path("classes.txt").write_text("\n".join(CLASSES))
    expected = read("images", ["target"], source_masks="masks", classes="classes.txt")
    channels_first = torch.from_numpy(IMAGES).permute(0, 3, 1, 2)
    for form in (
        dict(),
        dict(source=IMAGES, source_masks=MASKS.astype(float), target=list(TARGET)),
        dict(source=TensorDataset(channels_first, torch.from_numpy(MASKS).long()[:, None])),
        dict(source=[{"image": Image.fromarray(i), "mask": Image.fromarray(m)} for i, m in PAIRS]),
        dict(source=as_tensors(IMAGES), source_masks=MASKS, target=as_tensors(TARGET)),
        dict(source=Stream(), target=iter(targets)),
        dict(source=images, source_masks=masks, target=np.array([*map(str, targets)])),
        dict(source=images, source_masks="masks"),
        dict(source=list(zip(images, MASKS, strict=True))),
        dict(source="images", source_masks={p.name: MASKS[n] for n, p in enumerate(images)}),
    ):
        assert read(**form) == expected


def test_a_list_of_folders_is_several_domains(read):
    saved("a", TARGET[:2]), saved("b.png", TARGET[2:])
    assert read(target=["a", "b.png"]) == read()


def test_target_masks_go_to_their_images(read):
    paths = saved("target", TARGET)
    expected = [(read()["target"][4][0], MaskDigest(TARGET_MASKS[4]).text)]
    for target, masks in (
        (TARGET, [None] * 4 + [TARGET_MASKS[4], None]),
        (paths[::-1], {1: TARGET_MASKS[4]}),
        (paths, {"4.png": TARGET_MASKS[4]}),
        ("target", {paths[4]: TARGET_MASKS[4]}),
    ):
        assert read(target=target, target_masks=masks)["labelled_target"] == expected


@pytest.mark.parametrize("names", [["cat", "=dog, big"], ["1", "2"], ["1", "0"], ["01", "02"]])
def test_class_ids_and_names_mean_the_listed_classes(names, read):
    ids = torch.tensor([0, 1, 1, 0, 1, 0])
    found = read(
        TensorDataset(torch.from_numpy(IMAGES), ids),
        classes=names,
        val=[{"image": image, "label": names[1]} for image in VAL],
        target_labels=[names[index] for index in ids],
    )
    labels = {role: [label for _, label in own] for role, own in found.items()}
    assert labels["source"] == labels["labelled_target"] == [names[index] for index in ids]
    assert labels["val"] == [names[1]] * len(VAL)


def test_an_image_folder_brings_its_own_numbering(read):
    saved("source/cat", IMAGES[:3]), saved("source/dog", IMAGES[3:]), saved("val/dog", VAL)
    found = read(ImageFolder("source"), classes=None, val=Subset(ImageFolder("val"), [0, 1]))
    assert [label for _, label in found["source"]] == ["cat"] * 3 + ["dog"] * 3
    assert [label for _, label in found["val"]] == ["dog"] * 2


def test_the_labels_of_a_target_leave_no_trace():
    def stored(target):
        shutil.rmtree("run", ignore_errors=True)
        plan = mmuda.adapt(
            PAIRS, target, "run", classes=CLASSES, plan_only=True, backbone="r18", pretrained="none"
        )
        assert json.loads(json.dumps(plan)) == json.loads(Path("run/plan.json").read_text())
        assert "planned" in repr(plan)
        with pytest.raises(mmuda.UserError, match="without `plan_only`"):
            plan.model(TARGET[0])
        return files_in("run/stored")

    expected = stored(TARGET)
    assert stored(TensorDataset(*map(torch.from_numpy, (TARGET, TARGET_MASKS)))) == expected
    paths = [saved(f"target/class{n}", [image])[0] for n, image in enumerate(TARGET)]
    assert not [file for file in stored([(p, 1) for p in paths]) if "class0" in str(file)]
    assert not images_in(Path("run/stored"))  # A work folder may lie in a folder of images.


MISTAKES = {
    r"`source` is a DataLoader.*\.dataset": dict(source=DataLoader(PAIRS)),
    r"`target` could be two images": dict(target=(TARGET, TARGET_MASKS)),
    r"`target` has the shape \(64, 96, 3\)": dict(target=TARGET[0]),
    r"`target\[1\]` has the shape \(3, 64, 3\)": dict(target=[TARGET[0], np.ones((3, 64, 3))]),
    r"`target\[0\]` has the shape \(6, 64, 96, 3\)": dict(target=[TARGET]),
    r"`target\[0\]` holds complex": dict(target=TARGET.astype(complex)),
    r"`target\[0\]` has the keys x": dict(target=[{"x": TARGET[0]}]),
    r"`target\[0\]` is gone.png": dict(target=["gone.png"]),
    r"`target` is empty": dict(target=TARGET[:0]),
    r"`target` is of the type int": dict(target=3),
    r"6 images in `source`, 0 have a mask": dict(source=IMAGES),
    r"6 images in `source`, 5 have a mask": dict(source=[*PAIRS[:5], IMAGES[5]]),
    r"`source` has labels of its own": dict(source_masks=MASKS),
    r"6 images, and `source_masks` has 5": dict(source=IMAGES, source_masks=MASKS[:5]),
    r"`source_masks\[0\]` has 7 channels": dict(source=IMAGES, source_masks=np.eye(7)[MASKS]),
    r"`target_masks` has the key 6": dict(target_masks={6: TARGET_MASKS[0]}),
    r"give its images as `val`": dict(val_masks=VAL_MASKS),
    r"`source`, the label of item-000000.png is 7": dict(source=[(i, 7) for i in IMAGES]),
    r"`classes` as a list of names": dict(classes={"a", "b"}),
    r"`classes` is \['a', 'a'\]": dict(classes=["a", "a"]),
    r"neither a class nor ignored": dict(classes=CLASSES[:3]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_and_leaves_nothing(message, read):
    with pytest.raises(mmuda.UserError, match=message):
        read(**MISTAKES[message])
    assert not Path("run").exists()


def test_lists_of_files_that_cannot_be_paired_are_refused(read):
    images, masks = saved("images", IMAGES), saved("masks", MASKS, "{}_mask.png")
    for source, source_masks, message in (
        (images, masks[::-1], "Sort both lists alike"),
        ("images", MASKS, "`source` is a folder, whose images have no order"),
        (images * 2, masks * 2, "more than once"),
    ):
        with pytest.raises(mmuda.UserError, match=message):
            read(source, source_masks=source_masks)


@pytest.mark.parametrize("form", [np.asarray, as_tensors])
def test_a_label_that_trains_cannot_score(form, read):
    with pytest.raises(mmuda.UserError, match=r"val-\w+/item-000000"):
        read(target=form(TARGET), val=[(form(IMAGES)[2], MASKS[2])])


def test_a_run_on_tensors_its_resuming_and_a_round():
    def pairs(images, masks):
        return TensorDataset(as_tensors(images), torch.from_numpy(masks).long())

    options = dict(iters=2, batch_size=2, baseline=False, cfg_options={"log_level": "WARNING"})
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3, padding=1), torch.nn.Conv2d(4, 7, 1))
    data = dict(source=pairs(IMAGES, MASKS), target=pairs(TARGET, TARGET_MASKS), classes=CLASSES)
    data |= dict(val=pairs(VAL, VAL_MASKS), model=network, out="run", **options)
    run = mmuda.adapt(**data)
    results = json.loads(Path("run/results.json").read_text())
    assert json.loads(json.dumps(run)) == results == run
    assert (run.verdict, run.scores) == (results["verdict"], results["metrics"])
    assert f"mIoU {results['metrics']['mIoU']:.1f}" in repr(run)
    assert run.report.is_file() and "model" not in vars(run)
    assert read_record(run.folder).options["value_range"] == [0, 1]
    assert not read_record(run.folder).of("labelled_target")
    assert np.array_equal(run.model(as_tensors(VAL)[0]), mmuda.load("run")(VAL[0]))
    assert repr(pickle.loads(pickle.dumps(run))) == repr(run)

    stored = files_in("run/stored")
    with pytest.raises(mmuda.UserError, match="--target holds other images"):
        mmuda.adapt(**data | dict(target=as_tensors(TARGET[1:])), resume=True)
    assert files_in("run/stored") == stored
    assert mmuda.adapt(**data, resume=True).scores == run.scores
    assert files_in("run/stored") == stored

    labels = {3: TARGET_MASKS[3]}
    later = mmuda.adapt(from_run=run.folder, target_masks=labels, out="round", **options)
    (sample,) = read_record(later.folder).of("labelled_target")
    assert np.array_equal(open_raster(sample.path).read(), TARGET[3] / np.float32(255))
    assert sample.label == MaskDigest(TARGET_MASKS[3]).text


def test_the_scores_are_those_of_the_chosen_model():
    Path("run/source_only").mkdir(parents=True)
    Path("run/source_only/results.json").write_text('{"metrics": {"mIoU": 60}}')
    results = dict(metrics={"mIoU": 40}, headline="mIoU", verdict={"status": "worse"})
    run = Adapted(results | {"chosen": {"model": "source_only"}}, Path("run"), None)
    assert (run.scores, run["metrics"]) == ({"mIoU": 60}, {"mIoU": 40})
    assert repr(run).endswith("worse; the baseline is chosen and has mIoU 60.0>")

import shutil
from collections import Counter

import numpy as np
import pytest
import stand_ins
from mmengine import DefaultScope
from PIL import Image

from mmuda.datasets.class_counts import class_counts
from mmuda.datasets.label_sets import LABEL_IDS
from mmuda.datasets.samplers import ClassBalancedSampler, ShuffleSampler
from mmuda.registry import DATASETS
from mmuda.utils.errors import UserError


def dataset(kind, root, masks="LoadMask", **arguments):
    pipeline = [dict(type=step) for step in ("LoadImage", masks) if step]
    with DefaultScope.overwrite_default_scope("mmuda"):
        return DATASETS.build(dict(type=kind, data_root=str(root), pipeline=pipeline, **arguments))


@pytest.mark.parametrize(
    ("kind", "arguments", "images", "classes"),
    [
        ("GTA5", {}, 2, 19),
        ("Synthia", {}, 2, 19),
        ("Cityscapes", {}, 4, 19),
        ("ACDC", dict(split="val"), 4, 19),
        ("ACDC", dict(split="val", conditions="night"), 1, 19),
        ("DarkZurich", dict(split="val"), 1, 19),
        ("CamVid", dict(domain="day"), 2, 11),
    ],
)
def test_masks_are_read_as_downloaded(root, kind, arguments, images, classes):
    data = dataset(kind, root, **arguments)
    assert (len(data), len(data.metainfo["classes"])) == (images, classes)
    assert np.array_equal(data[0]["gt_seg_map"], stand_ins.train_ids(classes))


@pytest.mark.parametrize(("kind", "images"), [("ACDC", 4), ("DarkZurich", 1)])
def test_targets_need_no_labels_and_leave_out_daylight(root, kind, images):
    assert len(dataset(kind, root, masks=None)) == images


def test_cityscapes_with_only_train_ids(tmp_path):
    stand_ins.cityscapes(tmp_path, kind="labelTrainIds")
    assert np.array_equal(dataset("Cityscapes", tmp_path)[0]["gt_seg_map"], stand_ins.train_ids())


def test_mmsegs_own_mask_loader_gives_the_same(root):
    sample = dataset("GTA5", root, masks="LoadAnnotations")[0]
    assert np.array_equal(sample["gt_seg_map"], stand_ins.train_ids())


def test_genuine_gta5_files(shared_data, tmp_path):
    genuine = shared_data / "formats" / "gta5"
    for name in ("00001.png", "00002.png"):
        indices = np.array(Image.open(genuine / "labels" / name))
        expected = np.full(indices.shape, 255)
        for train_id, label_id in enumerate(stand_ins.LABEL_IDS):
            expected[indices == label_id] = train_id
        assert np.array_equal(LABEL_IDS.read(genuine / "labels" / name), expected)
    assert 34 in indices

    sample = dataset("GTA5", genuine.parent)[0]
    assert sample["img"].shape == (1052, 1914, 3)
    assert np.bincount(sample["gt_seg_map"][-200:].ravel())[:19].argmax() == 0, "road lies below"


def test_real_camvid(real_root):
    data = dataset("CamVid", real_root, domain="dusk", split="val")
    assert len(data) == 62
    assert class_counts(data)[:, :-1].any(0).nonzero()[0].tolist() == list(range(11))


def test_only_gta5_may_have_masks_of_another_size(tmp_path):
    stand_ins.gta5(tmp_path)
    stand_ins.camvid(tmp_path)
    for mask in ("gta5/labels/00001.png", "camvid/day/train/labels/a.png"):
        stand_ins.save(tmp_path / mask, np.full((20, 30), 7))
    assert dataset("GTA5", tmp_path)[0]["gt_seg_map"].shape == (stand_ins.HEIGHT, stand_ins.WIDTH)
    with pytest.raises(UserError, match=r"a\.png is 30×20"):
        dataset("CamVid", tmp_path, domain="day")[0]


def test_converted_masks_are_refused_not_misread(tmp_path):
    stand_ins.gta5(tmp_path)
    stand_ins.synthia(tmp_path)
    for path in (tmp_path / "gta5/labels/00001.png", tmp_path / "synthia/GT/LABELS/0000000.png"):
        Image.open(path).convert("RGB").save(path)
    with pytest.raises(UserError, match="is a colour image"):
        dataset("GTA5", tmp_path)[0]
    with pytest.raises(UserError, match="not a 16-bit"):
        dataset("Synthia", tmp_path)[0]


def test_a_misplaced_data_set_shows_both_trees(tmp_path):
    stand_ins.gta5(tmp_path / "gta5")
    with pytest.raises(UserError) as refusal:
        dataset("GTA5", tmp_path)
    expected, found = str(refusal.value).split("Found:")
    assert "images/<name>.png" in expected
    assert "labels/<name>.png" in expected
    assert "    gta5/\n      images/\n      labels/" in found


def test_missing_masks_and_broken_images_are_named(tmp_path):
    stand_ins.gta5(tmp_path)
    (tmp_path / "gta5/images/00001.png").write_bytes(b"")
    with pytest.raises(UserError, match=r"Cannot read the image .*00001\.png"):
        dataset("GTA5", tmp_path)[0]
    (tmp_path / "gta5/labels/00002.png").unlink()
    with pytest.raises(UserError, match=r"no mask for 1 of 2 images: images/00002\.png"):
        dataset("GTA5", tmp_path)


def test_hidden_files_are_passed_over(tmp_path):
    stand_ins.gta5(tmp_path)
    (tmp_path / "gta5/images/._00001.png").write_bytes(b"resource fork")
    assert len(dataset("GTA5", tmp_path)) == 2


def roads_with_one_train(root, count=20):
    for number in range(count):
        stand_ins.photo(root / f"gta5/images/{number:05}.png")
        stand_ins.save(root / f"gta5/labels/{number:05}.png", [[7, 31 if number == 0 else 7]])
    return dataset("GTA5", root)


def test_class_balanced_sampling_reaches_its_fixed_point(tmp_path):
    sampler = ClassBalancedSampler(roads_with_one_train(tmp_path), seed=0)
    drawn = Counter(sampler.index_at(position) for position in range(3000))
    # Every image has road; `share` of the drawn ones also have the train.
    share = 0.5
    for _ in range(100):
        road, train = 1 / np.log(1.01 + np.array([1, share]) / (1 + share))
        share = (train + road / 20) / (train + road)
    assert drawn[0] / 3000 == pytest.approx(share, abs=0.03)
    others = [drawn[index] for index in range(1, 20)]
    assert max(others) - min(others) <= 1, "a class's images take turns"


def test_samplers_can_be_read_at_any_position():
    sampler = ShuffleSampler(range(7), seed=3)
    order = [sampler.index_at(position) for position in range(14)]
    assert sorted(order[:7]) == sorted(order[7:]) == list(range(7))
    assert order[:7] != order[7:]
    assert ShuffleSampler(range(7), seed=3).index_at(12) == order[12]


def test_class_statistics_notice_a_changed_mask(tmp_path):
    data = roads_with_one_train(tmp_path, count=2)
    assert (class_counts(data)[:, 16] > 0).tolist() == [True, False]
    assert len(list((tmp_path / ".cache/mmuda").iterdir())) == 1
    shutil.copy(tmp_path / "gta5/labels/00000.png", tmp_path / "gta5/labels/00001.png")
    assert (class_counts(data)[:, 16] > 0).tolist() == [True, True]

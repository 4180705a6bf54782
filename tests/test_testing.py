"""`mmuda test`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import runs
import stand_ins
import torch
from PIL import Image

from mmuda import engine
from mmuda.apis.score import score
from mmuda.utils.errors import UserError


@pytest.fixture
def trained(root):
    """A config whose target is Cityscapes, and its work folder."""
    cfg = runs.shrunk("bcdm_r101_gta5-to-cityscapes")
    cfg.data_root = str(root)
    return cfg, runs.train(root, cfg)


def test_train_test_and_score_agree(root, trained):
    cfg, folder = trained
    written = (folder / "results.json").read_text()
    cfg.model.pretrained = "would/fail.pth"
    results = engine.test(cfg, folder / "iter_4.pth", work_dir=folder, out="masks", show_dir="art")
    assert (folder / "results.json").read_text() == written
    assert json.loads((folder / "test/results.json").read_text()) == results
    assert results["metrics"] == json.loads(written)["metrics"]
    assert results["metrics"] == score("masks", root / "cityscapes/gtFine/val", "cityscapes")
    overlay = Image.open("art/lindau/lindau_000000_000019_leftImg8bit.png")
    assert (overlay.mode, overlay.size) == ("RGB", (stand_ins.WIDTH, stand_ins.HEIGHT))


def test_submission_holds_label_ids(trained):
    for form in ("ids", "cityscapes"):
        results = engine.test(*trained, split="test", out=form, mask_format=form)
    name = "bonn/bonn_000001_000019_leftImg8bit.png"
    ids, submitted = (np.array(Image.open(Path(form, name))) for form in ("ids", "cityscapes"))
    assert np.array_equal(submitted, np.array(stand_ins.LABEL_IDS)[ids])
    assert results["metrics"] is None


def test_tta_flips_predictions_back(root, trained, tmp_path):
    mirror = shutil.copytree(root / "cityscapes", tmp_path / "mirror/cityscapes")
    cfg, folder = trained
    for path in mirror.rglob("*.png"):
        Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(path)

    def agreement(tta):
        masks = []
        for data_root in (root, mirror.parent):
            out = Path("out", data_root.name)  # Another input's masks would not be replaced.
            engine.test(cfg, folder, data_root=data_root, tta=tta, out=out)
            mask = out / "lindau/lindau_000000_000019_leftImg8bit.png"
            masks.append(np.array(Image.open(mask)))
        return (masks[0] == masks[1][:, ::-1]).mean()

    assert agreement(tta=True) > 0.99 > agreement(tta=False)


def test_synthia_is_scored_over_16_and_13_classes(root):
    results = engine.train(runs.shrunk("bcdm_r101_synthia-to-cityscapes"), data_root=root, iters=2)
    metrics = results["metrics"]
    ious = np.array(list(metrics["per_class"].values()))
    assert metrics["mIoU"] == metrics["mIoU_16"] > 0
    assert metrics["mIoU_16"] == pytest.approx(np.delete(ious, [9, 14, 16]).mean())
    assert metrics["mIoU_13"] == pytest.approx(np.delete(ious, [9, 14, 16, 3, 4, 5]).mean())


def test_predictions_never_replace_the_data(root, trained):
    with pytest.raises(UserError, match="holds the data set's own files"):
        engine.test(*trained, out=root / "cityscapes/leftImg8bit/val")


def test_checkpoints_that_do_not_belong_are_refused(trained):
    cfg, folder = trained
    checkpoint = torch.load(folder / "iter_4.pth", weights_only=True)
    torch.save(checkpoint | {"format_version": 99}, "newer.pth")
    checkpoint["meta"]["classes"].reverse()
    torch.save(checkpoint, "reordered.pth")
    with pytest.raises(UserError, match="Upgrade mmuda"):
        engine.test(cfg, "newer.pth")
    with pytest.raises(UserError, match="same classes in the same order"):
        engine.test(cfg, "reordered.pth")
    with pytest.raises(UserError, match="do not fit"):
        engine.test(runs.BCDM, folder)

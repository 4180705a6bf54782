"""`mmuda train --dry-run`, and configs that inherit from mmuda's own."""

import shutil
from pathlib import Path

import pytest
import runs

from mmuda.cli import main
from mmuda.engine import load_config
from mmuda.utils.errors import UserError


@pytest.mark.parametrize("more", [[], ["--select", "entropy"]])
def test_it_prints_a_config_and_writes_nothing(root, capsys, more):
    options = ["--data-root", str(root), "--iters", "9", "--seed", "7", "--pretrained", "absent/x"]
    assert not main(["train", runs.BCDM, "--dry-run", *options, *more])
    assert not list(Path().glob("[!.]*"))
    printed = capsys.readouterr().out
    assert "# train_dataloader.target has 6 images" in printed
    assert "# val_dataloader has 4 images" in printed
    Path("printed.py").write_text(printed)
    cfg = load_config("printed.py")
    assert cfg.train_cfg.stage1.iters + cfg.train_cfg.stage2.iters == 9
    assert (cfg.randomness.seed, cfg.data_root) == (7, str(root))


@pytest.mark.parametrize("folder", ["clear/train/labels", "hazy/train/images", "hazy/val/images"])
def test_it_names_a_damaged_file(root, capsys, folder):
    shutil.copytree(root / "demo_streets", "data/demo_streets")
    (damaged := max(Path("data/demo_streets", folder).iterdir())).write_bytes(b"")
    assert main(["train", runs.BCDM, "--dry-run"]) == 2
    assert damaged.name in capsys.readouterr().err


@pytest.mark.parametrize("base", [runs.BCDM, f"bcdm/{runs.BCDM}.py"])
def test_a_config_inherits_from_a_shipped_one(base):
    Path("mine.py").write_text(f"_base_ = 'mmuda::{base}'")
    assert load_config("mine.py").to_dict() == load_config(runs.BCDM).to_dict()


def test_a_mistyped_base_gets_a_hint():
    Path("mine.py").write_text(f"_base_ = 'mmuda::{runs.BCDM[:-1]}'")
    with pytest.raises(UserError, match=f"Did you mean {runs.BCDM}"):
        load_config("mine.py")

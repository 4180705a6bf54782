"""`make gpu`, on a CPU and with narrow networks."""

from dataclasses import replace

import check_device
import pytest
import torch

from mmuda.apis import conclusion
from mmuda.cli import main
from mmuda.engine.loop import StagedLoop
from mmuda.planner.recipes import RECIPES

NARROW = {"model.backbone.width": 64, "model.backbone.depth": 1, "model.neck.in_channels": 64}


def test_every_command_passes_and_a_failure_is_shown(monkeypatch, capsys):
    recipe = RECIPES["segmentation"]["dinov2-s-native"]
    narrow = replace(recipe, changes={**recipe.changes, **NARROW})
    monkeypatch.setitem(RECIPES["segmentation"], "dinov2-s-native", narrow)
    monkeypatch.setattr(conclusion, "write_report", lambda *_: None)
    # The tests of launchers start two ranks, which takes long.
    monkeypatch.setattr(check_device.Steps, "two_ranks", lambda _: 1 / 0)
    assert check_device.main(["--device", "cpu", "--iters", "3"])
    rows = [line.split("|")[1:3] for line in capsys.readouterr().out.splitlines() if "|" in line]
    statuses = {name.strip(): status.strip() for name, status in rows[2:]}
    assert statuses.pop("train, two ranks") == "FAILED"
    assert len(statuses) == 8 and set(statuses.values()) == {"passed"}


@pytest.mark.quick
def test_running_out_of_gpu_memory_names_the_cure(root, monkeypatch, capsys):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    monkeypatch.setattr(StagedLoop, "_run_iter", exhausted)
    assert main(["train", "bcdm_tiny_demo-clear-to-hazy", "--data-root", str(root)]) == 2
    assert "train_cfg.micro_batch_size=1" in capsys.readouterr().err

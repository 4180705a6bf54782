"""Each command's model code runs on a device that refuses the host's tensors."""

from pathlib import Path

import numpy as np
import pytest
import runs
import torch
from second_device import DEVICE, as_the_best_device
from test_default import adapt

import mmuda
from mmuda.engine import UDARunner
from mmuda.runs.results import TAUGHT
from mmuda.runs.trained import Trained


@pytest.mark.parametrize(
    "mistake", [lambda x: x + torch.ones(2), lambda x: torch.ones(2)[x > 0], np.asarray]
)
def test_the_device_refuses_what_a_gpu_would(mistake):
    with as_the_best_device():
        values = torch.ones(2, device=DEVICE)
        assert (values + torch.tensor(1))[torch.tensor([0])].cpu().tolist() == [2]
        with pytest.raises((AssertionError, RuntimeError, TypeError), match=r"mixes|numpy"):
            mistake(values)


class Training(Exception):
    """`test_placement.py` has the steps of training."""


def test_the_commands_on_a_segmentor(monkeypatch):
    def stop(cfg):
        raise Training

    monkeypatch.setattr("mmuda.apis.conclusion.write_report", lambda *_: None)
    on_cpu = adapt(True, iters=2, batch_size=2, device="cpu")
    mask = mmuda.load("run", device="cpu")("val/0.png")
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("empty cache").resolve()))
    monkeypatch.setattr(UDARunner, "from_cfg", stop)
    with as_the_best_device():
        assert next(Trained("run").model.parameters()).device == DEVICE
        assert (mmuda.load("run")("val/0.png") == mask).mean() > 0.99
        assert len(mmuda.predict("run", "val", "out", objects=True).done) == 6
        assert len(mmuda.predict("run", "val/0.png", "tiled", tile=(42, 42)).done) == 1
        judged = mmuda.judge("run", val="val", val_masks="val masks")
        assert judged["metrics"]["mIoU"] == pytest.approx(on_cpu["metrics"]["mIoU"], abs=0.5)
        mmuda.suggest("run", 2, "to label")
        mmuda.report("run")
        with pytest.raises(Training):
            mmuda.distill("run", "small", iters=2, pretrained="none")
    assert len(list(Path("small", TAUGHT).glob("*.npz"))) == 6, "the teacher's labels"


def test_the_commands_on_a_classifier(root):
    run = runs.train(root, runs.shrunk("alda_r18_amazon-to-webcam"), device="cpu")
    images = root / "demo_streets/hazy/val/images"
    with as_the_best_device():
        assert len(mmuda.predict(run, images, "out").done) == 4
        assert "weights of pseudo-labels" in mmuda.report(run).read_text("utf-8")

"""Images a few pixels high, and a network of one layer."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
import runs
import torch
from mmengine.registry import init_default_scope
from PIL import Image
from stand_ins import save
from test_default import TINY
from torch import nn

import mmuda
from mmuda.cli import main
from mmuda.datasets.geometry import Resize
from mmuda.models import predict_logits
from mmuda.registry import MODELS

SIZES = [(1, 1), (2, 300), (300, 3), (40, 40)]


@pytest.fixture(autouse=True)
def _one_report(monkeypatch):
    """`mmuda report` writes the same page that `adapt` and `judge` would."""
    monkeypatch.setattr("mmuda.apis.conclusion.write_report", lambda *_: None)


def write_strips(folder, sizes, seed):
    """Images whose bright pixels are the second class."""
    rng = np.random.default_rng(seed)
    for number, size in enumerate(sizes):
        mask = rng.integers(2, size=size)
        save(
            Path(folder, "images", f"{number}.png"),
            mask[..., None] * 150 + rng.integers(90, size=(*size, 3)),
        )
        save(Path(folder, "masks", f"{number}.png"), mask)
    Path("classes.txt").write_text("dark\nbright\n")


def pooling():
    """It takes no side under 4."""
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.MaxPool2d(4)]
    return nn.Sequential(*layers, nn.Conv2d(8, 2, 1))


def assert_every_command_runs(sizes):
    assert not main(["predict", "run", "target/images", "--out", "predicted"])
    for number, size in enumerate(sizes):
        assert Image.open(f"predicted/masks/{number}.png").size == size[::-1]
    assert not main(["judge", "run", "--val", "val/images", "--val-masks", "val/masks"])
    assert not main(["suggest", "run", "-n", "2", "--out", "to label"])
    assert not main(["export", "run", "--out", "model.onnx"])
    assert not main(["report", "run"])
    pictures = re.findall(r'jpeg;base64,([^"]+)', Path("run/report.html").read_text("utf-8"))
    assert max(Image.open(io.BytesIO(base64.b64decode(p))).height for p in pictures) <= 600


@pytest.mark.parametrize("sizes", [[(3, 300)] * 4, SIZES], ids=["thin", "mixed"])
def test_a_users_network_takes_images_a_few_pixels_high(sizes):
    write_strips("target", sizes, 0)
    write_strips("val", sizes[1:], 1)
    mmuda.adapt(model=pooling(), classes="classes.txt", target="target/images", out="run", iters=2)
    assert_every_command_runs(sizes)


def test_our_network_takes_images_a_few_pixels_high():
    for seed, folder in enumerate(["source", "target", "val"]):
        write_strips(folder, SIZES[1:] if folder == "val" else SIZES, seed)
    data = ["--source", "source/images", "--source-masks", "source/masks"]
    data += ["--target", "target/images", "--classes", "classes.txt", "--pretrained", "none"]
    short = ["--iters", "2", "--batch-size", "2", "--cfg-options"]
    short += [f"{key}={value}" for key, value in TINY.items()]
    assert not main(["adapt", "--out", "run", "--backbone", "dinov2-s-native", *data, *short])
    assert_every_command_runs(SIZES)


@pytest.mark.parametrize("network", ["r18", "mit-b0", "dinov2-s"])
def test_each_backbone_predicts_any_size(network):
    init_default_scope("mmuda")
    model = MODELS.build(runs.shrunk(f"source_only_{network}_camvid-day-to-dusk").model).eval()
    for size in SIZES:
        assert predict_logits(model, torch.randn(1, 3, *size)).best_classes().shape == (1, *size)


def test_an_image_of_which_resizing_leaves_nothing_is_named():
    image = dict(img=np.zeros((1, 900, 3), np.uint8), img_path="strip.png")
    with pytest.raises(mmuda.UserError, match=r"strip\.png is 900×1"):
        Resize(scale=(64, 64), keep_ratio=True)(image)


def test_a_network_whose_only_layer_is_its_output_trains():
    for seed, folder in enumerate(["source", "target"]):
        write_strips(folder, [(40, 40)] * 4, seed)
    network = nn.Sequential(nn.Conv2d(3, 2, 1))
    before = network[0].weight.detach().clone()
    data = dict(source="source/images", source_masks="source/masks", target="target/images")
    mmuda.adapt(model=network, classes="classes.txt", out="run", iters=4, **data)
    assert not runs.weights(Path("run"))["net.0.weight"].equal(before)

"""Run by `test_second_release.py` with version 0.2 on the path. It fills the current folder.

Each run of `RUNS` is made twice: to its end, and in `stopped/` up to its last iteration but one.
"""

import contextlib
import importlib
import io
import runpy
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

import mmuda
from mmuda.cli import main

NETWORK = "own_network:segmentor"
_NETWORK_CODE = """from torch import nn
def segmentor():
    return nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 2, 1))
"""  # noqa: E501

VAL = ["--val", "val", "--val-masks", "val masks"]
TARGET = ["--target", "target", "--classes", "classes.txt", *VAL]
DATA = ["--source", "source", "--source-masks", "source masks", *TARGET]
OWN = ["--model", NETWORK, "--checkpoint", "own.pt", *TARGET]
_SHORT = ["--batch-size", "2", "--pretrained", "none", "--cfg-options", "log_level=ERROR"]
_VIT = ["model.backbone.width=64", "model.backbone.depth=1", "model.neck.in_channels=64"]
_VIT += ["train_dataloader.views=8", "optim_wrapper.optimizer.lr=0.003"]
_RESNET = ["model.backbone.stem_channels=8", "model.backbone.base_channels=8"]
_RESNET += ["train_dataloader.num_workers=0", "optim_wrapper.optimizer.lr=0.003"]
RUNS = {
    "zoomed": ["adapt", *DATA, "--iters", "12", *_SHORT, *_VIT],
    "round": ["adapt", *DATA, "--from", "zoomed", "--target-masks", "labels", "--iters", "3"],
    "own": ["adapt", *OWN, "--iters", "3", "--batch-size", "2"],
    "student": ["distill", "own", "--iters", "12", *_SHORT, *_RESNET],
    # Its head aligns corners, and its masks are twice as large as its input.
    "resnet": ["adapt", *DATA, "--backbone", "r18", "--size", "32x32", "--iters", "40", *_SHORT],
}
RUNS["student"] += ["model.neck.in_channels=[3,8,16,32]"]
RUNS["resnet"] += [*_RESNET, "model.decode_head.in_channels=64"]
BASELINES = [f"{name}/source_only" for name in RUNS if name != "student"]
SWEEP = ["sweep", "bcdm_tiny_demo-clear-to-hazy", "--seeds", "0", "--data-root", "data"]
SWEEP += ["--iters", "4", "--batch-size", "2", "--work-dir", "sweep"]
SWEPT = "sweep/bcdm_tiny_demo-clear-to-hazy/seed0"


def write_data():
    """Bright discs on a dark source, and dark discs on a bright target."""
    from mmuda.datasets.demo_scenes import write_scenes

    rng, (y, x) = np.random.default_rng(0), np.mgrid[:64, :64]
    for role in ("source", "target", "val"):
        for number in range(6):
            discs = [np.hypot(y - row, x - col) < 14 for row, col in rng.integers(64, size=(4, 2))]
            mask = np.any(discs, 0)
            grey = rng.normal(40, 5, mask.shape) + 160 * mask
            files = {role: grey if role == "source" else 255 - grey, f"{role} masks": mask}
            if role == "target" and number < 2:
                files[("labels", "more labels")[number]] = mask
            for folder, pixels in files.items():
                Path(folder).mkdir(exist_ok=True)
                Image.fromarray(pixels.astype(np.uint8)).save(f"{folder}/{number}.png")
    Path("classes.txt").write_text("background\ndisc")
    write_scenes(Path("data"), {("clear", "train"): 6, ("hazy", "train"): 6, ("hazy", "val"): 2})


def write_own_network():
    import torch

    Path("own_network.py").write_text(_NETWORK_CODE)
    torch.manual_seed(0)
    network = importlib.import_module("own_network").segmentor()
    images, masks = (
        torch.tensor(np.stack([Image.open(file) for file in sorted(Path(folder).iterdir())]))
        for folder in ("source", "source masks")
    )
    images = (images[:, None].expand(-1, 3, -1, -1) / 255 - 0.45) / 0.225
    optimiser = torch.optim.Adam(network.parameters(), 0.05)
    for _ in range(30):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(images), masks.long()).backward()
        optimiser.step()
    torch.save(network.state_dict(), "own.pt")


def shrink_the_default():
    """Small views, an inverted target, and a search that goes from 96 pixels a side to 64."""
    from mmuda.adapting import calibrating, geometry, judging, looks, recipes, zooming

    known = recipes.RECIPES["segmentation"]
    known["dinov2-s-native"] = replace(known["dinov2-s-native"], crop=(48, 48))
    geometry._LEAST_SIDE, zooming._LEAST_SIDE = 96, 32
    calibrating.expected_iou = lambda maps, _: 50 * (maps[0].shape[1] == 32)
    calibrating.agreement_by_threshold = lambda *_: {0: 30, 1: 40, 2: 20}
    looks._MARGIN = -1
    judging.write_report = lambda *_: None


class Stop(BaseException):
    pass


def stopping_before_the_end():
    from mmuda.engine.saving import CheckpointHook

    as_usual = CheckpointHook.after_train_iter

    def after_train_iter(hook, runner, *args, **kwargs):
        as_usual(hook, runner, *args, **kwargs)
        last = runner.train_loop.stages[-1]
        if runner.iter + 2 == last.start + last.iters:
            runner.train_loop.save(runner.iter + 1)
            raise Stop

    return patch.object(CheckpointHook, "after_train_iter", after_train_iter)


def run_worker_here(job, log):
    """A sweep's own worker would spend longer on its imports than on its run."""
    with patch("sys.stdin", io.TextIOWrapper(io.BytesIO(job))):
        runpy.run_module("mmuda.sweeping.worker", run_name="__main__")
    return 0


def command(name, out):
    return [RUNS[name][0], "--out", out, *RUNS[name][1:]]


if __name__ == "__main__":
    assert Path(mmuda.__file__).is_relative_to(Path.cwd()), "this is not the released package"
    sys.path.append(".")
    write_data()
    write_own_network()
    shrink_the_default()
    for name in RUNS:
        assert not main(command(name, name))
        with stopping_before_the_end(), contextlib.suppress(Stop):
            main(command(name, f"stopped/{name}"))
    pausing = patch("mmuda.adapting.running.calibrate_to_target", side_effect=Stop)
    with pausing, contextlib.suppress(Stop):
        main(command("zoomed", "stopped/paused"))
    with patch("mmuda.sweeping.running._run_worker", run_worker_here):
        assert not main(SWEEP)
    for run in [*RUNS, *BASELINES]:
        assert not main(["predict", run, "val", "--out", f"predicted/{run}"])
    assert not main(["predict", SWEPT, "val", "--out", f"predicted/{SWEPT}"])

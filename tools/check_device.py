"""Take every command through one short run on a device, and compare the results with the CPU's.

It draws its own images and downloads nothing. The table that it prints suits a bug report.
"""

import argparse
import platform
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

import mmuda
from mmuda.datasets import demo_scenes, label_sets
from mmuda.io.tables import markdown_table
from mmuda.process import tune_process
from mmuda.runs.checkpoints import read_checkpoint
from mmuda.utils.devices import require_device

_CONFIG = "bcdm_tiny_demo-clear-to-hazy"
_SCENES = {("clear", "train"): 12, ("hazy", "train"): 8, ("hazy", "val"): 8}
_MOST_DISTANCE = 0.1  # between two updates, as a fraction of their length; TF32 rounds a GPU's
_LEAST_AGREEMENT = 0.99
_MOST_POINTS = 1


class Outcome(NamedTuple):
    finding: str
    passes: bool | None  # None if the step was left out


class Steps:
    """Each uses what the earlier ones left in `folder`."""

    def __init__(self, folder: Path, device: str, iters: int) -> None:
        self.folder, self.device, self.run = folder, device, folder / "run"
        self.short: dict[str, Any] = dict(iters=iters, device=device)
        demo_scenes.write_scenes(folder, _SCENES)
        scenes = folder / demo_scenes.FOLDER
        source, val = scenes / "clear/train", folder / "val"
        # The scenes that have labels are split: five score, and three can be labelled in a round.
        shutil.copytree(scenes / "hazy/val", val)
        self.target, self.labels = scenes / "hazy/train/images", folder / "labels"
        self.labels.mkdir()
        for image in sorted((val / "images").iterdir())[5:]:
            image.rename(self.target / f"labelled-{image.name}")
            (val / "labels" / image.name).rename(self.labels / f"labelled-{image.name}")
        (folder / "classes.txt").write_text("\n".join(label_sets.DEMO), "utf-8")
        self.val: dict[str, Any] = dict(val=val / "images", val_masks=val / "labels")
        self.data: dict[str, Any] = self.val | dict(
            source=source / "images",
            source_masks=source / "labels",
            classes=folder / "classes.txt",
            target=self.target,
        )

    def in_order(self) -> dict[str, Callable[[], Outcome]]:
        return {
            "train": self.train,
            "train, two ranks": self.two_ranks,
            "adapt": self.adapt,
            "judge": self.judge,
            "predict": self.predict,
            "suggest": self.suggest,
            "adapt --from": self.round,
            "distill": self.distill,
            "export": self.export,
        }

    def train(self) -> Outcome:
        for name, device in (("device", self.device), ("reference", "cpu")):
            options = {"default_hooks.checkpoint.interval": 1}
            places: dict[str, Any] = dict(data_root=self.folder, work_dir=self.folder / name)
            mmuda.train(_CONFIG, iters=3, device=device, cfg_options=options, **places)
        ours, cpus = (_update(self.folder / run) for run in ("device", "reference"))
        distance = float((ours - cpus).norm() / cpus.norm())
        finding = f"BCDM's update differs from the CPU's by {distance:.2%}."
        return Outcome(finding, distance <= _MOST_DISTANCE)

    def two_ranks(self) -> Outcome:
        if self.device == "mps" or (self.device != "cpu" and torch.cuda.device_count() < 2):
            return Outcome("It needs two cards.", None)
        command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        command += ["--standalone", "--local-addr=127.0.0.1", "-m", "mmuda", "train", _CONFIG]
        command += ["--launcher=pytorch", "--iters=3", f"--device={self.device.split(':')[0]}"]
        command += [f"--data-root={self.folder}", f"--work-dir={self.folder / 'ranks'}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        trained = read_checkpoint(self.folder / "ranks/iter_3.pth")["state_dict"]
        # Each rank's BatchNorm sees half of the batch, so the update is not a single process's.
        is_finite = all(bool(weight.isfinite().all()) for weight in trained.values())
        return Outcome(f"The weights are {'finite' if is_finite else 'not finite'}.", is_finite)

    def adapt(self) -> Outcome:
        size = (demo_scenes.WIDTH, demo_scenes.HEIGHT)
        return _scored(
            mmuda.adapt(out=self.run, size=size, pretrained="none", **self.data, **self.short)
        )

    def judge(self) -> Outcome:
        ours, cpus = (
            mmuda.judge(self.run, device=device, **self.val)["metrics"]["mIoU"]
            for device in (self.device, "cpu")
        )
        finding = f"The mIoU is {ours:.1f}, and {cpus:.1f} on the CPU."
        return Outcome(finding, abs(ours - cpus) <= _MOST_POINTS)

    def predict(self) -> Outcome:
        masks = []
        for name, device in (("predicted", self.device), ("predicted on the CPU", "cpu")):
            mmuda.predict(self.run, self.target, self.folder / name, device=device)
            files = sorted((self.folder / name / "masks").glob("*.png"))
            masks.append(np.stack([np.asarray(Image.open(file)) for file in files]))
        share = float(np.mean(masks[0] == masks[1]))
        return Outcome(f"{share:.2%} of the pixels are the CPU's.", share >= _LEAST_AGREEMENT)

    def suggest(self) -> Outcome:
        ours, cpus = (
            {file.name for file in mmuda.suggest(self.run, 3, out, device=device).images}
            for out, device in ((self.folder / "ours", self.device), (self.folder / "cpus", "cpu"))
        )
        return Outcome(f"{len(ours & cpus)} of 3 images are the CPU's.", len(ours & cpus) >= 2)

    def round(self) -> Outcome:
        labels: dict[str, Any] = dict(from_run=self.run, target_masks=self.labels)
        return _scored(mmuda.adapt(out=self.folder / "round", **labels, **self.data, **self.short))

    def distill(self) -> Outcome:
        student = self.folder / "student"
        return _scored(mmuda.distill(self.run, student, pretrained="none", **self.short))

    def export(self) -> Outcome:
        share = mmuda.export(self.run, self.folder / "model.onnx")["agreement"]
        return Outcome(f"{share:.2%} of the pixels are PyTorch's.", share >= _LEAST_AGREEMENT)


def _update(run: Path) -> torch.Tensor:
    first, last = (read_checkpoint(run / f"iter_{number}.pth")["state_dict"] for number in (1, 3))
    return torch.cat([(last[key] - first[key]).ravel() for key in first if key.endswith("weight")])


def _scored(results: dict[str, Any]) -> Outcome:
    score = results["metrics"]["mIoU"]
    return Outcome(f"It trains in {results['precision']} to an mIoU of {score:.1f}.", score > 0)


def rows(steps: Steps) -> Iterator[list[str]]:
    """A step that fails does not stop the others. Their output goes to the standard error."""
    for name, step in steps.in_order().items():
        began = time.monotonic()
        try:
            with redirect_stdout(sys.stderr):
                outcome = step()
        except Exception as error:
            traceback.print_exc()
            outcome = Outcome(f"{type(error).__name__}: {error}".splitlines()[0], False)
        status = {True: "passed", False: "FAILED", None: "left out"}[outcome.passes]
        yield [name, status, f"{time.monotonic() - began:.0f}", outcome.finding]


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, mps or cpu")
    parser.add_argument("--iters", type=int, default=30, help="of adapt, its round and distill")
    options = parser.parse_args(arguments)
    try:
        device = require_device(options.device)
    except mmuda.UserError as error:
        parser.error(str(error))
    with tempfile.TemporaryDirectory() as folder:
        table = [*rows(Steps(Path(folder), device, options.iters))]
    name = torch.cuda.get_device_name(device) if device.startswith("cuda") else device
    versions = f"mmuda {mmuda.__version__}, torch {torch.__version__}"
    print(f"\n{name}; {versions}, Python {platform.python_version()}, {platform.system()}\n")
    print(markdown_table(["Command", "Status", "Seconds", "Finding"], table))
    return any(status == "FAILED" for _, status, *_ in table)


if __name__ == "__main__":
    tune_process()
    sys.exit(main())

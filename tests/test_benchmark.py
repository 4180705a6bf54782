"""The benchmark measures what it says. No test here depends on a speed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import runs
import torch
from speed.inputs import benchmark_config
from speed.meter import Meter
from speed.ours import time_mmuda
from speed.plain import time_plain

from mmuda.utils.errors import UserError

SCRIPT = Path(__file__).resolve().parents[1] / "tools" / "benchmark.py"


def measured(name, contenders, scale=1, **options):
    def config():
        return benchmark_config(scale, [], config=runs.shrunk(name), pretrained=None, **options)

    ours = time_mmuda(config(), Path("run"), Meter(1), real_data="data_root" in options)
    return ours, *(time_plain(other, config(), ours["shapes"], Meter(1)) for other in contenders)


def test_the_command():
    options = ["--scale", "0.2", "--batch-size", "1", "--iters", "1", "--rounds", "1"]
    command = [
        sys.executable,
        SCRIPT,
        "bcdm_r18_camvid-day-to-dusk",
        *options,
        "--json",
        "speed.json",
    ]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    results = json.loads(Path("speed.json").read_text())
    assert list(results) == ["mmuda", "literal"]
    for name, figures in results.items():
        assert f"| {name} | {figures['seconds_per_iter']:.4g} |" in printed
        assert min(figures[key] for key in ("peak_mb", "gflops_per_iter", "inference_seconds")) > 0
    assert not Path("work_dirs").exists()


def test_the_baseline_makes_every_pass():
    ours, literal = measured("bcdm_r101_gta5-to-cityscapes", ["literal"], scale=0.5)
    assert ours["shapes"] == {"source": [2, 3, 28, 32], "target": [2, 3, 28, 32]}
    assert ours["data_wait"] is None
    assert ours["gflops_per_iter"] < 0.8 * literal["gflops_per_iter"]


@pytest.mark.parametrize(
    "name",
    [
        "source_only_lenet_usps-to-mnist",
        "alda_lenet_usps-to-mnist",
        "bcdm_lenet_usps-to-mnist",
        "dann_r18_amazon-to-webcam",
    ],
)
def test_the_bare_loop_does_the_same_arithmetic(root, name):
    ours, bare, literal = measured(name, ["bare", "literal"], data_root=root)
    assert bare["gflops_per_iter"] == pytest.approx(ours["gflops_per_iter"], rel=2e-3)
    assert literal["gflops_per_iter"] >= bare["gflops_per_iter"]
    assert 0 < ours["data_wait"] < 1


def test_pixel_wise_alda_has_a_baseline():
    ours, literal = measured("alda_r18_camvid-day-to-dusk", ["literal"], scale=0.25)
    assert literal["gflops_per_iter"] == pytest.approx(ours["gflops_per_iter"], rel=0.05)


def test_flops_are_counted_once_forward_and_backward():
    meter, weight = Meter(2), torch.ones(8, 4, requires_grad=True)
    meter.start()
    (torch.ones(2, 8) @ weight).sum().backward()
    while meter.tick():
        (torch.ones(2, 8) @ weight).sum().backward()
    assert meter.timed == 2
    assert meter.figures(lambda: None)["gflops_per_iter"] == 2 * (2 * 2 * 8 * 4) / 1e9


def test_what_cannot_be_timed_is_refused():
    with pytest.raises(UserError, match="--scale needs a pipeline that resizes"):
        measured("alda_lenet_usps-to-mnist", [], scale=0.5)
    with pytest.raises(UserError, match="pytorch-adapt has dann, not alda"):
        measured("alda_lenet_usps-to-mnist", ["pytorch-adapt"])

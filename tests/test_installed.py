"""The wheel, and the method of the docs, outside the checkout."""

import csv
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch

from mmuda.cli import main

REPOSITORY = Path(__file__).resolve().parents[1]
PAGE = (REPOSITORY / "docs/add-a-method.md").read_text("utf-8")
METHOD, CONFIG, CHECK = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def small_run(root):
    """Writes the files of the docs, and gives the options of a short run."""
    Path("my_dann.py").write_text(METHOD)
    Path("my_dann_config.py").write_text(CONFIG)
    return ["--data-root", str(root), "--iters", "4", "--batch-size", "4"]


def test_the_wheel_has_every_config_and_trains_the_config_of_the_docs(small_run):
    unwanted = shutil.ignore_patterns(".*", "work_dirs", "data", "build", "*.egg-info")
    source = shutil.copytree(REPOSITORY, Path("source").resolve(), ignore=unwanted)
    building = ["-m", "pip", "wheel", "--no-deps", "--no-build-isolation", source]
    subprocess.run([sys.executable, *building], check=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        names = wheel.namelist()
        wheel.extractall("site")
    configs = {path.relative_to(source).as_posix() for path in source.glob("configs/**/*.py")}
    configs.add("configs/published.toml")
    assert {f"mmuda/{config}" for config in configs} <= set(names)
    assert all(name.startswith("mmuda") for name in names)

    # The mark shows that the base came from the wheel, and not from a checkout.
    with open("site/mmuda/configs/source_only/source_only_lenet_usps-to-mnist.py", "a") as base:
        base.write("work_dir = 'marked'\n")
    script = [sys.executable, "-P", "-m", "mmuda"]  # The current folder is not on its path.
    environment = os.environ | {"PYTHONPATH": str(Path("site").resolve())}
    subprocess.run([*script, "train", "my_dann_config.py", *small_run], env=environment, check=True)
    state = torch.load("marked/iter_4.pth")
    assert state["training"]["method"]["steps"] > 0
    assert not any("critic" in key for key in state["state_dict"])


def test_the_method_of_the_docs_passes_its_check_and_its_sweep(
    small_run, forked_workers, monkeypatch
):
    assert len(METHOD.splitlines()) < 40
    monkeypatch.syspath_prepend(Path.cwd())
    exec(CHECK, {})
    (command,) = re.findall(r"```sh\nmmuda (.*?)\n", PAGE)
    assert not main([*command.split(), *small_run, "--seeds", "0"])
    _, row = csv.DictReader(Path("work_dirs/sweep/table.csv").read_text().splitlines())
    assert (row["config"], row["runs"], row["baseline_is_equal"]) == ("my_dann_config", "1", "True")

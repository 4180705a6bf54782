"""What was released keeps working, and what it stored still opens.

The released code is taken from git and run here, so nothing that it wrote is kept in the project.
"""

import importlib
import io
import json
import os
import pkgutil
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import make_with_release as released
import numpy as np
import pytest
import runs
import torch
from filelock import FileLock
from PIL import Image

from mmuda import registry
from mmuda.cli import main
from mmuda.deploying import Trained

RELEASE = "629ac06"
TESTS = Path(__file__).parent
TASKS = list(released.ADAPT)


@pytest.fixture(scope="session")
def made(tmp_path_factory, worker_id):
    """The folder that the released code has filled, once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "release"
    with FileLock(f"{folder}.lock"):
        if not (folder / "done").exists():
            git = ["git", "-C", TESTS.parent, "archive", RELEASE, "mmuda", "configs"]
            archive = subprocess.run(git, capture_output=True)
            if archive.returncode:
                (pytest.fail if os.environ.get("CI") else pytest.skip)("needs git's history")
            with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
                tar.extractall(folder / "code", filter="data")
            # The release itself needs this function, which Python 3.14 has removed.
            (folder / "code/sitecustomize.py").write_text(
                "import importlib.util, pkgutil\npkgutil.find_loader = importlib.util.find_spec"
            )
            own = {"PYTHONPATH": str(folder / "code"), "XDG_CACHE_HOME": str(folder / "cache")}
            own |= {"OMP_NUM_THREADS": str(torch.get_num_threads()), "CUDA_VISIBLE_DEVICES": ""}
            script = [sys.executable, TESTS / "make_with_release.py"]
            subprocess.run(script, cwd=folder, env=os.environ | own, check=True)
            (folder / "done").touch()
    return folder


@pytest.fixture
def stored(made):
    """A copy of it in the test's folder."""
    shutil.copytree(made, ".", ignore=shutil.ignore_patterns("code"), dirs_exist_ok=True)


@pytest.fixture(scope="session")
def surface(made):
    return json.loads((made / "surface.json").read_text())


def test_modules_types_flags_and_configs_remain(surface):
    now = released.surface()
    for module in surface["modules"]:
        if not module.startswith("mmuda.adapting."):  # its inside was never exported
            importlib.import_module(module)
    assert set(surface["configs"]) <= set(now["configs"])
    for name, types in surface["types"].items():
        assert set(types) <= set(getattr(registry, name).module_dict)
    for command, flags in surface["flags"].items():
        assert set(flags) <= set(now["flags"][command])


def test_every_call_that_worked_still_does(surface):
    assert len(surface["names"]) > 100
    for name, old in surface["names"].items():
        value = pkgutil.resolve_name(name)
        new = released.parameters(value) if old else []
        required = {p[0] for p in old if p[2] is True}  # These may gain a default.
        new = [[*p[:2], p[0] in required or p[2]] for p in new]
        positional = [p for p in old if p[1] == "POSITIONAL_OR_KEYWORD"]
        assert new[: len(positional)] == positional, name
        assert all(parameter in new for parameter in old), name
        assert all(p in old for p in new if p[2] is True and "VAR" not in p[1]), name


@pytest.mark.parametrize("name", released.BENCHMARKS)
def test_benchmark_configs_train_the_same_weights(made, name):
    run = runs.train(made / "data", runs.shrunk(name))
    assert runs.same(runs.weights(run), runs.weights(made / name))
    old, new = (json.loads((f / "results.json").read_text()) for f in (made / name, run))
    assert old.keys() <= new.keys()
    for key, score in old["metrics"].items():
        assert new["metrics"][key] == pytest.approx(score, abs=0.05)


def test_a_segmentor_predicts_the_same(stored):
    assert not main(["predict", "segmentation", "new", "--out", "again"])
    masks = list(Path("segmentation predicted/masks").iterdir())
    assert len(masks) == 7
    for mask in masks:
        old, new = (np.asarray(Image.open(m)) for m in (mask, Path("again/masks", mask.name)))
        assert len(np.unique(old)) > 1
        assert np.array_equal(old, new)


def test_a_classifier_predicts_the_same(stored):
    assert not main(["predict", "classification", "new", "--out", "again"])
    old, new = (Path(f, "predictions.csv") for f in ("classification predicted", "again"))
    assert new.read_text() == old.read_text()


@pytest.mark.parametrize("task", TASKS)
def test_a_run_is_reported_and_exported(stored, task):
    assert not main(["report", task])
    status = json.loads(Path(task, "results.json").read_text())["verdict"]["status"]
    assert f"Verdict: {status}." in Path(task, "report.html").read_text("utf-8")
    assert not main(["export", task, "--out", "model.onnx"])


@pytest.mark.parametrize("task", TASKS)
def test_a_stopped_run_resumes_to_the_same_weights(made, task, monkeypatch):
    run = Path(shutil.copytree(made / task, "run")).resolve()
    shutil.rmtree(run / "source_only")
    for name in ("iter_12.pth", "results.json"):
        (run / name).unlink()
    monkeypatch.chdir(made)
    assert not main(["adapt", "--out", str(run), "--resume", *released.ADAPT[task]])
    for part in (".", "source_only"):
        old, new = (Trained(folder / part).model.state_dict() for folder in (made / task, run))
        assert runs.same(old, new)


def test_a_sweep_stays_finished_until_the_users_code_changes(stored, capsys, monkeypatch):
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr("mmuda.sweeping.running._run_worker", lambda job, log: log.touch() or 1)
    table = Path("sweep/table.csv").read_text()
    assert not main(released.SWEEP)
    assert "done before" in capsys.readouterr().out
    assert Path("sweep/table.csv").read_text() == table
    assert not main(["predict", "sweep/mine_usps-to-mnist/seed0", "new", "--out", "digits"])
    assert not main(["report", "sweep/mine_usps-to-mnist/seed0"])

    Path("own_code.py").write_text("WEIGHT = 2\n")
    assert main(released.SWEEP) == 1
    assert "other method" in capsys.readouterr().out
    del sys.modules["own_code"]

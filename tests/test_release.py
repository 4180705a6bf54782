"""What version 0.1 stored still opens, and gives the same results."""

import json
import shutil
import sys
from pathlib import Path

import make_with_release as released
import pytest
import releases
import runs

from mmuda.cli import main
from mmuda.runs.trained import Trained

TASKS = list(released.ADAPT)


@pytest.fixture(scope="session")
def made(tmp_path_factory, worker_id):
    return releases.filled_by("629ac06", released, tmp_path_factory, worker_id)


@pytest.fixture
def stored(made):
    """A copy of it in the test's folder."""
    shutil.copytree(made, ".", ignore=shutil.ignore_patterns("code"), dirs_exist_ok=True)


@pytest.mark.parametrize("name", released.BENCHMARKS)
def test_benchmark_configs_train_the_same_weights(made, name):
    run = runs.train(made / "data", runs.shrunk(name))
    assert runs.same(runs.weights(run), runs.weights(made / name))
    old, new = (json.loads((f / "results.json").read_text()) for f in (made / name, run))
    assert old.keys() <= new.keys()
    for key, score in old["metrics"].items():
        assert new["metrics"][key] == pytest.approx(score, abs=0.05)


@pytest.mark.parametrize("run", ["segmentation", "resnet"])
def test_a_segmentor_predicts_the_same(stored, run):
    assert not main(["predict", str(Trained(run).path), "new", "--out", "again"])
    releases.assert_same_masks(Path(f"{run} predicted"), Path("again"), count=7)


def test_an_exported_segmentor_gives_the_masks_of_the_release(stored):
    assert not main(["export", "resnet", "--out", "model.onnx"])
    images = Path(released.HAZY, "val/images")
    releases.assert_onnx_gives_masks("model.onnx", images, Path("resnet predicted"))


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
    monkeypatch.setattr("mmuda.sweeps.runner._run_worker", lambda job, log: log.touch() or 1)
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

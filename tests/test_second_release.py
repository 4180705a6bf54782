"""Each kind of run that version 0.2 stored still opens, and gives the same results."""

import json
import shutil
import sys
from pathlib import Path

import make_with_second_release as released
import pytest
import releases
import runs
import torch

import mmuda
from mmuda.cli import main
from mmuda.models.own.specs import TRUSTED
from mmuda.runs.trained import Trained

RUNS = list(released.RUNS)


@pytest.fixture(scope="session")
def made(tmp_path_factory, worker_id):
    return releases.filled_by("e5f5eb9", released, tmp_path_factory, worker_id)


@pytest.fixture(autouse=True)
def _own_network(made, monkeypatch):
    monkeypatch.setenv(TRUSTED, released.NETWORK)
    monkeypatch.syspath_prepend(made)
    yield
    sys.modules.pop("own_network", None)


@pytest.fixture
def stored(made):
    """A copy of the finished runs and their data in the test's folder."""
    ignored = shutil.ignore_patterns("code", "stopped", "__pycache__")
    shutil.copytree(made, ".", ignore=ignored, dirs_exist_ok=True)


@pytest.fixture
def _no_report(monkeypatch):
    monkeypatch.setattr("mmuda.apis.conclusion.write_report", lambda *_: None)


def results_of(run):
    return json.loads(Path(run, "results.json").read_bytes())


def test_the_zoomed_run_is_inverted_and_has_left_its_planned_size(made):
    adapted, baseline = (Trained(made / "zoomed" / part).input_spec for part in ("", "source_only"))
    assert (adapted.size, adapted.scaling.inverts) == ((64, 64), True)
    assert (baseline.size, baseline.scaling.inverts) == ((96, 96), False)


@pytest.mark.parametrize("run", [*RUNS, *released.BASELINES, released.SWEPT])
def test_a_run_predicts_the_same_masks(made, run):
    checkpoint = made / run / results_of(made / run)["checkpoint"]
    assert not main(["predict", str(checkpoint), str(made / "val"), "--out", "again"])
    releases.assert_same_masks(made / "predicted" / run, Path("again"), count=6)


@pytest.mark.parametrize("run", ["zoomed", "own", "student", "resnet"])
def test_an_exported_run_gives_the_same_masks(made, run):
    assert not main(["export", str(Trained(made / run).path), "--out", "model.onnx"])
    releases.assert_onnx_gives_masks("model.onnx", made / "val", made / "predicted" / run)


def test_a_users_network_is_handed_back(made):
    mmuda.export(made / "own", "own.pt", format="state_dict")
    weights = Trained(made / "own").model.net.state_dict()
    assert runs.same(weights, torch.load("own.pt"))


@pytest.mark.parametrize("run", RUNS)
def test_a_run_is_judged_to_the_same_scores(stored, run):
    before = results_of(run)["metrics"]
    Path(run, "report.html").unlink(missing_ok=True)
    assert not main(["judge", run, *released.VAL])
    assert results_of(run)["metrics"]["mIoU"] == pytest.approx(before["mIoU"], abs=0.01)
    assert Path(run, "report.html").is_file()


@pytest.mark.parametrize("run", RUNS)
def test_a_stopped_run_resumes_to_the_same_weights(made, run, monkeypatch, _no_report):
    monkeypatch.chdir(made)
    assert not main([*released.command(run, f"stopped/{run}"), "--resume"])
    for part in ["."] if run == "student" else [".", "source_only"]:
        old, new = (Trained(Path(place, run, part)) for place in (".", "stopped"))
        assert runs.same(old.model.state_dict(), new.model.state_dict())
        assert old.input_spec == new.input_spec


def test_a_run_that_paused_before_its_zoom_search_goes_on(made, monkeypatch, _no_report):
    monkeypatch.chdir(made)
    assert not Path("stopped/paused/iter_12.pth").exists()
    assert not main([*released.command("zoomed", "stopped/paused"), "--resume"])
    assert results_of("stopped/paused")["checkpoint"] == "iter_12.pth"
    assert Trained("stopped/paused").input_spec.scaling.inverts
    assert mmuda.load("stopped/paused")("val/0.png").shape == (64, 64)
    old, new = (Trained(f"{run}/source_only").model for run in ("zoomed", "stopped/paused"))
    assert runs.same(old.state_dict(), new.state_dict())


@pytest.mark.parametrize(("run", "labelled"), [("zoomed", 1), ("round", 2), ("own", 1)])
def test_a_round_goes_on_from_a_run(stored, run, labelled, _no_report):
    data = released.OWN if run == "own" else released.DATA
    options = ["--from", run, "--target-masks", "more labels", "--iters", "2", "--out", "next"]
    assert not main(["adapt", *data, *options])
    assert results_of("next")["labelled_target_images"] == labelled
    assert Trained("next").input_spec == Trained(run).input_spec


def test_a_run_teaches_a_student(stored, _no_report):
    arguments = released.command("student", "small")
    arguments[arguments.index("own")], arguments[arguments.index("--iters") + 1] = "zoomed", "2"
    assert not main(arguments)
    assert results_of("small")["teacher"]["metrics"] == results_of("zoomed")["metrics"]


def test_a_sweep_stays_finished(stored, capsys, monkeypatch):
    monkeypatch.setattr("mmuda.sweeps.runner._run_worker", lambda job, log: log.touch() or 1)
    table = Path("sweep/table.csv").read_text()
    assert not main(released.SWEEP)
    assert "done before" in capsys.readouterr().out
    assert Path("sweep/table.csv").read_text() == table

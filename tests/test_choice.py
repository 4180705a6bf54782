"""A run has one result, and a student has one teacher."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import runs
import torch
from stand_ins import save
from test_default import blobs, fields
from test_distilling import NARROW
from test_own_models import trained_on_blobs

import mmuda
from mmuda.apis import conclusion, distill
from mmuda.cli import main
from mmuda.evaluation.selection import select
from mmuda.files import write_json
from mmuda.runs.checkpoints import read_checkpoint, write_checkpoint
from mmuda.runs.choice import chosen_model
from mmuda.runs.results import read_results
from mmuda.runs.work_folder import locked
from mmuda.utils.errors import UserError

ADAPTED, BASELINE = Path("run/iter_2.pth"), Path("run/source_only/iter_0.pth")
STUDENT = ["--out", "small", "--iters", "1", "--batch-size", "2", "--pretrained", "none"]
STUDENT += ["--cfg-options", *NARROW]


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr(conclusion, "write_report", lambda *_: None)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Data, and a run whose adapted model sees only background, where its baseline is right."""
    folder = tmp_path_factory.mktemp("worse")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_CACHE_HOME", str(folder / ".cache"))
        patch.setattr(conclusion, "write_report", lambda *_: None)
        mmuda.adapt(out="run", model=trained_on_blobs(), iters=2, **fields(bright_target=True))
        blind(ADAPTED)
        mmuda.judge("run", "val", "val masks")
    return folder


@pytest.fixture(autouse=True)
def _copy_of_the_run(made):
    shutil.copytree(made / "run", "run")


def blind(checkpoint):
    content = read_checkpoint(checkpoint)
    bias = [key for key in content["state_dict"] if key.endswith("bias")][-1]
    content["state_dict"][bias] = torch.full_like(content["state_dict"][bias], -1000)
    write_checkpoint(checkpoint, content)


def drop(folder, *keys):
    results = json.loads(Path(folder, "results.json").read_text())
    write_json(Path(folder, "results.json"), {k: v for k, v in results.items() if k not in keys})


def taught_foreground():
    return np.mean([np.load(file)["labels"].mean() for file in Path("small/taught").glob("*.npz")])


def interrupted(*_, **__):
    raise KeyboardInterrupt


def resuming_command(folder):
    with pytest.raises(UserError, match="is unfinished") as caught:
        chosen_model(Path(folder))
    return shlex.split(str(caught.value).splitlines()[1])[1:]


def test_the_baseline_is_the_result_when_it_is_better_until_other_labels_come(made, capsys):
    results = json.loads(Path("run/results.json").read_text())
    assert (results["verdict"]["status"], results["chosen"]["model"]) == ("worse", "source_only")
    assert results["metrics"]["foreground_IoU"] == 0
    assert "chosen" not in read_results(BASELINE.parent)
    assert chosen_model(Path("run")).checkpoint == BASELINE
    assert (chosen_model(ADAPTED).checkpoint, chosen_model(ADAPTED).model) == (ADAPTED, None)

    assert not main(["judge", "run", "--val", f"{made}/val", "--val-masks", f"{made}/val masks"])
    printed = capsys.readouterr().out
    assert f"Using the untouched model, {BASELINE}, because its foreground IoU" in printed
    assert "Next: mmuda predict run IMAGES" in printed
    assert "Using the untouched model" in mmuda.report("run").read_text("utf-8")

    shutil.copytree(made / "val masks", "empty")
    for file in Path("empty").iterdir():
        save(file, np.zeros((64, 64)))
    assert mmuda.judge("run", made / "val", "empty")["chosen"]["model"] == "adapted"
    assert "Score on the labelled target: background IoU 100.0." in capsys.readouterr().out
    assert chosen_model(Path("run")).checkpoint == ADAPTED


def test_a_stored_run_gets_its_choice_from_its_verdict():
    chosen = read_results(Path("run"))["chosen"]
    drop("run", "chosen")
    assert read_results(Path("run"))["chosen"] == chosen
    assert chosen_model(Path("run")).checkpoint == BASELINE


def test_selecting_another_checkpoint_does_not_bring_back_the_worse_model():
    write_json(Path("run/results.json"), read_results(Path("run")) | {"checkpoint": "iter_1.pth"})
    assert "verdict" not in select("run", "last")
    assert chosen_model(Path("run")).checkpoint == BASELINE


def test_the_worse_model_does_not_stand_in_for_a_deleted_baseline():
    shutil.rmtree(BASELINE.parent)
    with pytest.raises(UserError, match="Restore that folder"):
        chosen_model(Path("run"))


@pytest.mark.parametrize("lost", ["results.json", "source_only/results.json", None])
def test_an_unfinished_adapt_is_refused_with_the_command_that_resumes_it(lost):
    drop("run", "verdict", "chosen")
    if lost:
        Path("run", lost).unlink()
        shutil.copy(BASELINE, "run/untouched.pth")  # It stays until the baseline has results.
    assert resuming_command("run") == ["adapt", "--out", "run", "--resume"]
    assert main(["distill", "run", *STUDENT]) == main(["report", "run"]) == 2
    assert chosen_model(ADAPTED).checkpoint == ADAPTED and not Path("small").exists()
    Path("run/taught").mkdir()
    assert not main(resuming_command("run"))
    assert chosen_model(Path("run")).checkpoint == BASELINE


def test_the_command_that_is_given_resumes_a_train(root):
    run = runs.train(root, options={"default_hooks.checkpoint.interval": 3}, seed=3)
    whole = runs.weights(run)
    for name in ("results.json", "iter_4.pth"):
        (run / name).unlink()
    assert not main(resuming_command(run))
    assert chosen_model(run).checkpoint == run / "iter_4.pth"
    assert runs.same(runs.weights(run), whole)


def test_the_chosen_model_teaches_and_a_poor_student_is_not_offered(made, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(distill, "agreement", interrupted)
        assert main(["distill", "run", *STUDENT]) == 130
    assert f"Using the untouched model, {BASELINE}" in capsys.readouterr().out
    assert taught_foreground() > 0.05
    assert not main(resuming_command("small"))
    printed = capsys.readouterr().out
    assert "Do not ship this student" in printed and "To ship it" not in printed
    assert read_results(Path("small"))["teacher"]["checkpoint"] == str(BASELINE.resolve())

    mmuda.judge("small", made / "val", made / "val masks")
    for student in ("small", "small/iter_1.pth"):
        assert "far short of its teacher" in chosen_model(Path(student)).sentence

    blind(BASELINE)
    with pytest.raises(UserError, match=r"another teacher.*before it changed"):
        mmuda.distill("run", "small", resume=True)
    assert taught_foreground() > 0.05


@pytest.mark.parametrize("second", [ADAPTED, BASELINE])
def test_a_student_never_gets_an_earlier_teachers_labels(second, monkeypatch):
    monkeypatch.setattr(distill, "train_plan", interrupted)
    assert main(["distill", str(BASELINE), *STUDENT]) == 130
    assert taught_foreground() > 0.05
    with pytest.raises(UserError, match="repeat the `mmuda distill` command"):
        chosen_model(Path("small"))
    blind(second)
    assert main(["distill", str(second), *STUDENT, "--resume"]) == 130
    assert taught_foreground() == 0


def test_a_busy_folder_is_refused_before_anything_is_written():
    Path("small").mkdir()
    with locked(Path("small")):
        before = set(Path("small").iterdir())
        with pytest.raises(UserError, match="is in use by process"):
            mmuda.distill("run", "small")
        assert set(Path("small").iterdir()) == before


def test_a_run_and_its_student_are_judged_when_the_source_is_gone(capsys):
    data = fields(bright_target=True)
    val = data.pop("val"), data.pop("val_masks")
    before = mmuda.adapt(out="own", model=trained_on_blobs(), iters=1, **data)["verdict"]
    for folder in ("source", "source masks"):
        shutil.rmtree(folder)
    assert not main(["distill", "own", *STUDENT])
    student = read_results(Path("small"))
    assert student["metrics"] is None and student["teacher"]["agreement"] < 30
    assert student["verdict"]["status"] == "warning"
    assert "To ship it" not in capsys.readouterr().out

    verdict = mmuda.judge("own", *val)["verdict"]
    assert verdict["gain"]["adapted"] > 80 and verdict["source_is_gone"]
    assert verdict["source_score"] == before["source_score"] > 80
    judged = mmuda.judge("small", *val)
    assert judged["metrics"]["foreground_IoU"] < 30 and judged["verdict"]["status"] == "warning"
    assert "Do not ship this student" in capsys.readouterr().out
    save(Path("leaked/0.png"), blobs(0, True)[0])
    save(Path("leaked masks/0.png"), blobs(0, True)[1])
    with pytest.raises(UserError, match="source"):
        mmuda.judge("small", "leaked", "leaked masks")
    assert "source data cannot be read" in mmuda.report("own").read_text("utf-8")

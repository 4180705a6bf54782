"""Other locales, systems and installations give a result or a message, and no traceback."""

import errno
import json
import ntpath
import os
import subprocess
import sys
from pathlib import Path

import pytest
import runs
from stand_ins import photo

import mmuda
from mmuda.cli import main
from mmuda.cli.parser import build_parser
from mmuda.files import relative_path

TINY = ["--iters", "2", "--pretrained", "none", "--size", "42", "--cfg-options"]
TINY += ["model.backbone.width=64", "model.backbone.depth=1"]


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True)
    printed = (done.stdout + done.stderr).decode(errors="replace")
    assert "Traceback" not in printed, printed
    return done.returncode, printed


EVERY_COMMAND = """
import sys
from mmuda.cli import main
data = ["--source", "source", "--target", "target", "--val", "val"]
assert not main(["check", *data]) and not main(["adapt", *data, "--out", "run", *sys.argv[1:]])
assert not main(["predict", "run", "target", "--out", "out"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_latin_1_file_names_and_accented_classes_in_an_ascii_locale():
    latin = os.fsdecode(b"caf\xe9")
    for number, role in enumerate(("source", "target", "val")):
        for name in ("größe", latin):
            photo(Path(role, name, f"{number}{len(name)}.png")).rename(
                Path(role, name, f"{latin}.png")
            )
    ascii_locale = dict(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert python(EVERY_COMMAND, *TINY, **ascii_locale)[0] == 0
    results = json.loads(Path("run/results.json").read_text("utf-8"))
    assert list(results["metrics"]["per_class"]) == ["caf\\xe9", "größe"]
    assert all(map(os.path.isfile, results["verdict"]["to_label"]))
    assert "größe/caf".encode() + b"\xe9.png" in Path("out/predictions.csv").read_bytes()
    assert "größe" in next(Path("run").glob("*/*.log")).read_text("utf-8")


# What Python's documentation marks as available on Unix alone, and mmuda might reach for.
WITHOUT_UNIX = """
import os, pkgutil, signal, sys, builtins, importlib
import mmuda, mmseg.datasets, timm, torch._dynamo
real = builtins.__import__

def guarded(name, scope=None, *more, **named):
    is_ours = "mmuda" in (scope or {}).get("__name__", "")
    if is_ours and name in ("fcntl", "resource", "pwd", "grp", "termios"):
        raise ImportError(name)
    return real(name, scope, *more, **named)

builtins.__import__ = guarded
import multiprocessing.resource_tracker as tracker
tracker._HAVE_SIGMASK = False  # Python has looked for the function already.
del signal.sigwaitinfo, signal.pthread_sigmask, signal.SIGKILL, signal.SIGHUP, os.killpg
for module in pkgutil.walk_packages(mmuda.__path__, "mmuda."):
    if not module.name.startswith(("mmuda.__", "mmuda.configs")):
        importlib.import_module(module.name)
spawned = {"env_cfg.mp_cfg.mp_start_method": "spawn", "train_dataloader.num_workers": 1}
mmuda.train(sys.argv[1], data_root=sys.argv[2], iters=1, cfg_options=spawned)
"""


def test_a_run_needs_nothing_that_only_unix_has(root):
    assert python(WITHOUT_UNIX, runs.SOURCE_ONLY, root)[0] == 0


def test_a_path_on_another_drive_is_absolute(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("C:/a", "D:/b"))
        found = relative_path("a.pth", "run")
    assert found == Path("a.pth").absolute().as_posix()


def test_mmcv_2_2_is_refused_with_its_cure():
    code = "import sys, mmcv, mmuda.cli; mmcv.__version__ = '2.2.0'; sys.exit(mmuda.cli.main())"
    status, printed = python(code, "train", runs.BCDM)
    assert status == 2 and "MMCV==2.2.0" in printed and "pip install mmcv-lite==2.1.0" in printed


@pytest.mark.parametrize("command", ["check", "predict", "report", "test", "demo"])
def test_a_full_disk_is_explained(root, command, monkeypatch, capsys):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    run, images = str(runs.train(root)), str(root / "demo_streets/hazy/val/images")
    arguments = {
        "check": [runs.BCDM, "--data-root", str(root)],
        "predict": [run, images, "--out", "out"],
        "report": [run],
        "test": [runs.BCDM, run, "--data-root", str(root), "--out", "out"],
    }
    monkeypatch.setattr("PIL.Image.Image.save", full)
    assert main([command, *arguments.get(command, ())]) == 2
    assert "There is no room to write" in capsys.readouterr().err


def test_every_command_is_a_function_of_the_package():
    commands = next(
        action.choices for action in build_parser()._actions if action.dest == "command"
    )
    assert all(callable(getattr(mmuda, name)) for name in (*commands, "load"))
    assert set(commands) <= set(dir(mmuda))


def test_mlflow_gets_the_losses_scores_and_config_alone(root, monkeypatch, tmp_path):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    options = ["--iters", "2", "--data-root", str(root), "--work-dir", "run", "--track", "mlflow"]
    Path("run/notes").mkdir(parents=True)
    Path("run/notes/patients.json").write_text("{}")
    assert not main(["train", runs.BCDM, *options])
    (logged,) = mlflow.search_runs(experiment_names=["mmuda"], output_format="list")
    assert logged.info.status == "FINISHED" and "C.loss_cdd" in logged.data.metrics
    assert (
        logged.data.metrics["mIoU"]
        == json.loads(Path("run/results.json").read_text())["metrics"]["mIoU"]
    )
    assert "mlflow.db" not in next(Path("run").glob("*.py")).read_text()
    artifacts = mlflow.MlflowClient().list_artifacts(logged.info.run_id)
    assert [artifact.path for artifact in artifacts] == ["config.py"]
    assert set(logged.data.tags) == {"mlflow.runName"} and logged.info.user_id == "unknown"


def test_weights_and_biases_gets_them_offline_and_nothing_else(root, monkeypatch):
    pytest.importorskip("wandb")
    Path("private.py").write_text("SECRET = 1")
    code = "import sys, mmuda.cli; sys.exit(mmuda.cli.main())"
    options = ["--iters", 2, "--data-root", root, "--work-dir", "run", "--track", "wandb"]
    offline = dict(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", WANDB_HOST="private-host")
    assert python(code, "train", runs.BCDM, *options, **offline)[0] == 0
    logged = next(Path("run").rglob("offline-run-*/*.wandb")).read_bytes()
    assert b"C.loss_cdd" in logged and b"mIoU" in logged and b"private.py" not in logged
    for private in ("private-host", "mmengine - ", sys.executable, "--track", "requirements.txt"):
        assert private.encode() not in logged
    assert not [*Path("run").rglob("offline-run-*/files/*")]

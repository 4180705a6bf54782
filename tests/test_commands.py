import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jobs
import pytest
import runs
import stand_ins
from PIL import Image

import mmuda
from mmuda.cli import main
from mmuda.engine.config import shipped_configs
from mmuda.utils.errors import Stopped

REPOSITORY = Path(__file__).resolve().parents[1]


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_help_imports_nothing_heavy():
    code = "import sys, mmuda.cli; mmuda.cli.build_parser().print_help(); print(*sys.modules)"
    assert not {"torch", "mmengine", "mmseg", "numpy"} & set(python("-c", code).split())


PROCESS = """
import gc, sys, torch
import mmuda, mmuda.cli
frozen = gc.get_freeze_count()
{}
smallest = torch.tensor(torch.finfo(torch.float32).smallest_normal)
print(gc.isenabled(), gc.get_freeze_count() > frozen, bool(smallest / 2 == 0))
"""


def test_only_the_command_line_tunes_the_process(root):
    library = f"mmuda.train({runs.SOURCE_ONLY!r}, data_root={str(root)!r}, iters=1)"
    assert python("-c", PROCESS.format(library)).endswith("True False False\n")
    command = f"mmuda.cli.main(['fetch', {runs.SOURCE_ONLY!r}])"
    assert python("-c", PROCESS.format(command)).endswith("True True True\n")


def test_the_three_tools(root):
    tools, config = REPOSITORY / "tools", shipped_configs()[runs.BCDM]
    jobs.script(tools / "train.py", config, "--data-root", root, "--iters", 2)
    run = Path("work_dirs", runs.BCDM)
    table = jobs.script(
        tools / "test.py", config, run / "iter_2.pth", "--data-root", root, "--out", "m"
    )
    metrics = json.loads((run / "results.json").read_text())["metrics"]
    assert f"{metrics['mIoU']:.2f}" in table

    Path("classes.txt").write_text("\n".join(metrics["per_class"]))
    labels = root / "demo_streets/hazy/val/labels"
    jobs.script(
        tools / "evaluate.py", "m", labels, "--classes", "classes.txt", "--json", "scores.json"
    )
    assert json.loads(Path("scores.json").read_text())["metrics"] == metrics


def test_the_camvid_split_is_rebuilt_from_its_release(real_root):
    ours = sorted(real_root.glob("camvid/*/*/labels/*.png"))
    for mask in ours:
        split = "test" if mask.parts[-3] == "val" else "train"
        stand_ins.photo(Path("CamVid", split, mask.name))
        stand_ins.save(Path("CamVid", f"{split}annot", mask.name), [[11]])
    python(REPOSITORY / "tools/split_camvid.py", "CamVid", "camvid")
    used = real_root.glob("camvid/*/*/*/*")
    assert set(Path().glob("camvid/*/*/*/*")) == {path.relative_to(real_root) for path in used}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "absent.py"], "no config absent.py"),
        (["train", runs.BCDM], "Expected:"),
        (["train", runs.BCDM, "--iters", "0"], "--iters must be"),
        (["train", runs.BCDM, "--batch-size", "-1"], "--batch-size must be"),
        (["train", runs.BCDM, "--seed", "-1"], "--seed must be"),
        (["test", runs.BCDM, "absent.pth"], "absent.pth is neither"),
        (["score", "a", "b", "--classes", "camvid"], "a is not a folder"),
    ],
)
@pytest.mark.quick
def test_mistakes_exit_with_2(capsys, arguments, message):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def test_an_error_in_a_loader_worker_has_no_traceback(root, tmp_path, capsys):
    shutil.copytree(root / "demo_streets", tmp_path / "data/demo_streets")
    broken = sorted((tmp_path / "data/demo_streets/hazy/val/images").iterdir())[0]
    broken.write_bytes(b"")
    options = ["--iters", "1", "--cfg-options", "val_dataloader.num_workers=1"]
    assert main(["train", runs.BCDM, *options]) == 2
    error = capsys.readouterr().err
    assert broken.name in error
    assert "Traceback" not in error


def test_the_demo_can_be_run_again(capsys):
    assert mmuda.demo(iters=4).picture.exists()
    assert main(["demo", "--iters", "4"]) == 0
    printed = capsys.readouterr().out
    for method in ("source_only", "bcdm"):
        results = json.loads(Path("work_dirs/demo", method, "results.json").read_text())
        assert f"{method:<12} {results['metrics']['mIoU']:5.1f}" in printed
    assert Image.open("work_dirs/demo/comparison.png").width > 4 * 96


def test_a_stopped_demo_advises_no_option_that_it_lacks(capsys, monkeypatch):
    def stop(*_, **__):
        raise Stopped(signal.SIGTERM, "--resume goes on from there.")

    monkeypatch.setattr("mmuda.engine.train", stop)
    assert main(["demo"]) == 128 + signal.SIGTERM
    message = capsys.readouterr().err
    assert "starts the demo anew" in message and "--resume" not in message


def test_the_demo_replaces_only_its_own_files():
    Path("mine/bcdm").mkdir(parents=True)
    Path("mine/bcdm/notes.txt").write_text("keep")
    assert main(["demo", "--out", "mine"]) == 2
    assert Path("mine/bcdm/notes.txt").read_text() == "keep"

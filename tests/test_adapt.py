import json
import shutil
from pathlib import Path

import pytest
import runs

from mmuda import engine
from mmuda.cli import main

SMALL = ["--iters", "3", "--batch-size", "2", "--pretrained", "none", "--cfg-options"]
SMALL += ["model.backbone.width=64", "model.backbone.depth=1", "log_level=WARNING"]
NAMES = ["sky", "house's wall", "tree", "road", "pavement", "car", "person"]


@pytest.fixture(autouse=True)
def _cpu_recipes(monkeypatch):
    monkeypatch.setattr("mmuda.adapting.running.get_device", lambda: "cpu")


@pytest.fixture
def streets(root):
    shutil.copytree(root / "demo_streets", "my data")
    shutil.rmtree("my data/hazy/train/labels", ignore_errors=True)
    Path("classes.txt").write_text("\n".join(NAMES))
    return {
        "--source": "my data/clear/train/images",
        "--source-masks": "my data/clear/train/labels",
        "--classes": "classes.txt",
        "--target": "my data/hazy/train/images",
        "--val": "my data/hazy/val/images",
        "--val-masks": "my data/hazy/val/labels",
    }


def adapt(flags, *options):
    given = [str(word) for flag, value in flags.items() if value for word in (flag, value)]
    return main(["adapt", *given, "--out", "run", *SMALL, *options])


def results():
    return json.loads(Path("run/results.json").read_text())


def test_segmentation_and_the_config_that_repeats_it(streets):
    assert not adapt(streets, "model.neck.in_channels=64", "train_cfg.stage2.guard.probe=2")
    assert (results()["method"], list(results()["metrics"]["per_class"])) == ("default", NAMES)
    assert results()["guard"]["trials"]
    (config,) = Path("run").glob("*.py")
    engine.train(config, work_dir="again")
    assert runs.same(runs.weights(Path("run"), 3), runs.weights(Path("again"), 3))


@pytest.mark.parametrize("method", ["default", "source_only"])
def test_classification_with_a_flat_target(root, method):
    images = sorted((root / "demo_streets/clear/train/images").iterdir())
    for number, image in enumerate(images):
        Path("photos", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, Path("photos", "ab"[number % 2]))
    flags = {"--source": "photos", "--target": images[0].parent, "--method": method}
    assert not adapt(flags, "train_cfg.stage2.guard.probe=2")
    assert (results()["task"], results()["method"]) == ("classification", method)
    assert (results()["metrics"], bool(results()["guard"])) == (None, method == "default")
    assert len(runs.weights(Path("run"), 3)["heads.0.0.bias"]) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"--target": "nowhere"}, "nowhere is not a folder"),
        ({"--classes": None}, "needs --classes"),
        ({"--source-masks": None}, "add --source-masks"),
        ({"--val-masks": None}, "--val and --val-masks together"),
        ({"--source-masks": "my data/hazy"}, "no mask for 6 of 6 images"),
    ],
)
def test_mistakes_are_named(streets, capsys, change, message):
    assert adapt(streets | change) == 2
    assert message in capsys.readouterr().err
    assert not Path("run").exists()

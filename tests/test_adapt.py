import json
import shutil
from pathlib import Path

import pytest
import runs
import torch

from mmuda import engine
from mmuda.adapting import fitting
from mmuda.adapting.inspecting import Findings
from mmuda.adapting.recipes import baseline_of, methods_for, recipe
from mmuda.cli import main
from mmuda.registry import METHODS, MODELS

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


def words(flags):
    return [str(word) for flag, value in flags.items() if value for word in (flag, value)]


def adapt(flags, *options):
    return main(["adapt", *words(flags), "--out", "run", *SMALL, *options])


def results():
    return json.loads(Path("run/results.json").read_text())


def test_segmentation_its_baseline_and_the_configs_that_repeat_them(streets, capsys):
    options = ["model.neck.in_channels=64", "train_cfg.stage2.guard.probe=2"]
    assert not adapt(streets | {"--size": "112x84"}, *options)
    assert (results()["method"], list(results()["metrics"]["per_class"])) == ("default", NAMES)
    assert results()["guard"]["trials"]
    assert "That takes about" in capsys.readouterr().out
    kept = []
    for number, run in enumerate(map(Path, ("run", "run/source_only"))):
        (config,) = run.glob("*.py")
        kept.append(runs.weights(run, 3))
        again = engine.train(config, work_dir=str(number))
        assert runs.same(kept[-1], runs.weights(Path(str(number)), 3))
    assert again["method"] == "source_only"
    assert results()["verdict"]["gain"]["source_only"] == pytest.approx(again["metrics"]["mIoU"])
    assert results()["verdict"]["gain"]["adapted"] == pytest.approx(results()["metrics"]["mIoU"])
    assert adapt(streets) == 2
    assert "already holds a run" in capsys.readouterr().err


@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_every_method_on_offer_has_the_recipes_own_baseline(task):
    assert {"bcdm", "alda", "mic"} <= set(methods_for(task))
    for method in methods_for(task):
        cfg = recipe(task, "dinov2-s", method)
        stage = baseline_of(cfg, "baseline").train_cfg.stage2
        assert METHODS.build(cfg.train_cfg.stage2.method).name == method
        assert stage.method.type == "SourceOnly"
        assert stage.method.get("iou_weight") == cfg.train_cfg.stage1.method.get("iou_weight")


def test_the_size_follows_the_targets_shape():
    cfg = recipe("segmentation", "dinov2-s", "default")
    findings = Findings(sizes={"target": [(2000, 500), (4000, 1000), (100, 100)]})
    size = fitting.pick_size(findings, "segmentation", fitting.recipe_size(cfg), 14)
    fitting.set_size(cfg, size, 14)
    assert size == cfg.train_dataloader.source.dataset.pipeline[2].scale == (210, 826)
    assert cfg.test_dataloader.dataset.pipeline[1].scale == (280, 1120)


def test_starting_from_an_mmseg_model_and_back(streets):
    head = dict(type="FCNHead", in_channels=16, channels=8, num_convs=1, num_classes=len(NAMES))
    backbone = dict(type="ResNet", depth=18, stem_channels=8, base_channels=8, num_stages=2)
    backbone |= dict(strides=(1, 2), dilations=(1, 1), out_indices=(1,), norm_eval=True)
    preprocessor = dict(type="SegDataPreProcessor", mean=[99] * 3, std=[50] * 3, size=(64, 64))
    model = dict(type="EncoderDecoder", backbone=backbone, decode_head=head, auxiliary_head=head)
    Path("theirs.py").write_text(f"model = {model | dict(data_preprocessor=preprocessor)}")
    theirs = MODELS.build(model).state_dict()
    torch.save({"state_dict": theirs, "meta": {"dataset_meta": {"classes": NAMES}}}, "theirs.pth")
    flags = streets | {"--model": "theirs.py", "--checkpoint": "theirs.pth", "--method": "fda"}
    assert not main(["adapt", *words(flags), "--out", "run", "--iters", "2", "--no-baseline"])
    ours, key = runs.weights(Path("run"), 2), "backbone.conv1.weight"
    assert 0 < (ours[key] - theirs[key]).abs().max() < 1e-3
    assert not Path("run/source_only").exists()
    assert not main(["export", "run", "--format", "mmseg", "--out", "stock"])


@pytest.mark.parametrize("method", ["default", "source_only"])
def test_classification_with_a_flat_target(root, method):
    images = sorted((root / "demo_streets/clear/train/images").iterdir())
    for number, image in enumerate(images):
        Path("photos", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, Path("photos", "ab"[number % 2]))
    flags = {"--source": "photos", "--target": images[0].parent, "--method": method}
    assert not adapt(flags, *["train_cfg.stage2.guard.probe=2"] * (method == "default"))
    assert (results()["task"], results()["method"]) == ("classification", method)
    assert (results()["metrics"], bool(results()["guard"])) == (None, method == "default")
    assert len(runs.weights(Path("run"), 3)["heads.0.0.bias"]) == 2
    assert results()["verdict"]["status"] in ("unverified", "warning")
    assert results()["verdict"]["to_label"] == list(map(str, images))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"--target": "nowhere"}, "nowhere is not a folder"),
        ({"--method": "jan"}, "For segmentation, --method is default, source_only, "),
        ({"--backbone": "vgg"}, "--backbone is dinov2-s"),
        ({"--classes": None}, "needs --classes"),
        ({"--source-masks": None}, "add --source-masks"),
        ({"--val-masks": None}, "--val and --val-masks together"),
        ({"--source-masks": "my data/hazy"}, "has no mask in"),
    ],
)
def test_mistakes_are_named(streets, capsys, change, message):
    assert adapt(streets | change) == 2
    assert message in capsys.readouterr().err
    assert not Path("run").exists()

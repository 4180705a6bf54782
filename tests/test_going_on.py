"""Short commands: a round, a start with no source, and an earlier run on a third domain."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import runs
import tifffile
from stand_ins import save
from test_default import TINY, blobs, fields
from test_own_models import trained_on_blobs

import mmuda
from mmuda.apis import conclusion
from mmuda.cli import main
from mmuda.evaluation.probe import Probe
from mmuda.planner.round_gain import Fold
from mmuda.runs.choice import chosen_model
from mmuda.runs.results import read_results
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError

SMALL = dict(pretrained="none", size=(64, 64), cfg_options=TINY, batch_size=2)


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr(conclusion, "write_report", lambda *_: None)


def label(folder, numbers, name="{}.png"):
    for number in numbers:
        save(Path(folder, name.format(number)), blobs(10 + number, True)[1])


def test_a_round_needs_only_its_labels_and_says_what_they_gained(monkeypatch, capsys):
    data = fields(bright_target=True)
    for mask in Path().glob("* masks/*.png"):
        mask.rename(mask.with_name(f"drawn-{mask.stem}-x.png"))
    save(Path("source/unmasked.png"), blobs(99, True)[0])
    flags = dict(mask_pattern="drawn-{id}-x.png", skip_unmasked=True)
    first = mmuda.adapt(out="run", iters=2, **flags, **data, **SMALL)
    label("labels", [0, 1], "drawn-{}-x.png")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    command = ["adapt", "--from", "../run", "--target-masks", "../labels", "--iters", "30"]
    assert not main([*command, "--out", "run2"])
    verdict = read_results(Path("run2"))["verdict"]
    gain, earlier = verdict["round"], first["verdict"]["gain"]
    assert (gain["by"], gain["images"]) == ("validation", 6)
    assert gain["before"] == pytest.approx(earlier[first["chosen"]["model"]])
    assert gain["after"] == max(verdict["gain"]["adapted"], verdict["gain"]["source_only"])
    assert "The new labels helped: on the 6 validation images" in capsys.readouterr().out
    assert not {"round", "untouched"} & Trained("run2").meta["config"].keys()

    shutil.rmtree("../val")
    assert main([*command, "--out", "run3"]) == 2
    assert "which is gone" in capsys.readouterr().err


def test_cross_validation_scores_only_images_that_trained_neither_model(monkeypatch, capsys):
    data = fields(bright_target=False)
    data = dict(target=data["target"], classes=data["classes"], iters=2)
    label("old", [0]), label("new", [1, 2, 3]), label("one", [4])
    mmuda.adapt(out="run", model=trained_on_blobs(), target_masks="old", **data)
    trained, scored, tallies, build = [], [], Probe.tallies, Fold.__init__

    def names(part):
        return {Path(part.dataset.get_data_info(i)["img_path"]).stem for i in part.indices}

    def scoring(probe, dataset, *arguments):
        scored.append(names(dataset))
        return tallies(probe, dataset, *arguments)

    def building(fold, *arguments, **options):
        build(fold, *arguments, **options)
        trained.append(names(fold))

    monkeypatch.setattr(Probe, "tallies", scoring)
    monkeypatch.setattr(Fold, "__init__", building)
    gain = mmuda.adapt(out="run2", from_run="run", target_masks="new")["verdict"]["round"]
    assert scored == [{"1", "3"}, {"1", "3"}, {"2"}, {"2"}]
    assert trained == [{"0", "2"}, {"0", "1", "3"}]
    assert (gain["by"], gain["images"]) == ("cross-validation", 3)
    assert "by cross-validation over their 3 images" in capsys.readouterr().out
    assert mmuda.adapt(out="run2", resume=True)["verdict"]["round"] == gain and len(scored) == 4
    mmuda.adapt(out="run3", from_run="run2", target_masks="one")
    assert "It takes two newly labelled images" in capsys.readouterr().out


def test_a_segmentor_starts_from_suggested_images_alone(capsys):
    fields(bright_target=True)
    shutil.copy("target/0.png", "target/copy.png")
    command = ["suggest", "--target", "target", "--pretrained", "none"]
    assert not main([*command, "-n", "7", "--out", "target/first"])
    assert "mmuda adapt --target target --target-masks MASKS" in capsys.readouterr().out
    assert len([*Path("target/first/images").iterdir()]) == 6
    Path("target/copy.png").unlink()
    label("labels", [0, 1])
    data = dict(target="target", target_masks="labels", classes="classes.txt")
    assert not mmuda.check(**data).problems
    results = mmuda.adapt(out="run", iters=50, **data, **SMALL)
    assert (results["labelled_target_images"], results["method"]) == (2, "default")
    assert (mmuda.load("run")("val/0.png") == blobs(20, True)[1]).mean() > 0.94
    listed = [Path(image).name for image in results["verdict"]["to_label"]]
    assert sorted(listed) == ["2.png", "3.png", "4.png", "5.png"]
    assert [image.name for image in mmuda.suggest("run", 2, "second").images] == listed[:2]
    with pytest.raises(UserError, match="give --classes"):
        mmuda.adapt(out="other", **data | {"classes": None})


def test_a_classifier_starts_from_labels_alone_and_goes_on_to_another_domain():
    for number in range(8):
        save(Path("target", f"{number}.png"), blobs(number, number % 2)[0])
        save(Path("new", f"{number}.png"), 0.8 * blobs(10 + number, number % 2)[0])
    Path("classes.txt").write_text("light\ndark")
    Path("labels.csv").write_text("path,label\n0.png,light\n1.png,dark")
    tiny = {"model.backbone.width": 64, "model.backbone.depth": 1}
    options = dict(iters=30, batch_size=4, pretrained="none", size=(56, 56), cfg_options=tiny)
    data = dict(target="target", target_labels="labels.csv", classes="classes.txt")
    mmuda.adapt(out="run", **data, **options)
    assert [mmuda.load("run")(f"target/{number}.png") for number in (2, 3)] == ["light", "dark"]
    assert mmuda.adapt(model="run", target="new", out="run2", iters=2)["method"] == "shot"
    assert [mmuda.load("run2")(f"new/{number}.png") for number in (2, 3)] == ["light", "dark"]


def test_a_run_goes_on_to_a_third_domain_with_or_without_its_source():
    mmuda.adapt(out="run", iters=2, **fields(bright_target=True), **SMALL)
    for folder, offset in (("deep", 30), ("deep val", 20)):
        Path(folder).mkdir()
        for number in range(6):
            pixels = 16 * blobs(offset + number, True)[0]
            tifffile.imwrite(f"{folder}/{number}.tif", pixels.astype(np.uint16))
    start = Trained(chosen_model(Path("run")).checkpoint).model.state_dict()
    data = dict(model="run", target="deep", val="deep val", val_masks="val masks", iters=2)
    for out, method in (("with", "default"), ("without", "balanced_teacher")):
        results = mmuda.adapt(out=out, **data)
        assert (results["method"], results["iterations"]) == (method, 2)
        assert results["verdict"]["gain"]["images"] == 6 and "round" not in results["verdict"]
        assert runs.same(Trained(f"{out}/source_only").model.state_dict(), start)
        assert Trained(out).input_spec.scaling.high[0] > 3000
        streams = json.loads(Path(out, "plan.json").read_text())["streams"]
        assert ("source" in streams) == (out == "with")
        if out == "with":
            shutil.copytree("source", "leaked"), shutil.rmtree("source")
            Path("classes.txt").unlink()
    assert mmuda.adapt(out="without", resume=True, **data)["metrics"] == results["metrics"]
    with pytest.raises(UserError, match="is also"):
        mmuda.judge("without", "leaked", "source masks")

"""Commands use a run's chosen model, and replace only what they wrote for the same input."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import rasters
import runs
import torch
from PIL import Image
from pycocotools import mask as run_lengths
from stand_ins import save

import mmuda
from mmuda.cli import main
from mmuda.io.images import write_png
from mmuda.io.outlines import outlines
from mmuda.io.outputs import Origin, OutputFolder
from mmuda.io.palettes import overlay
from mmuda.io.run_lengths import part_codes
from mmuda.io.tables import read_csv
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError

NETWORKS = """
from torch import nn

def segmentor():
    return nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), nn.Conv2d(4, 2, 1))
"""


@pytest.fixture(scope="module")
def made(root, tmp_path_factory):
    """Two segmentors with other weights, and a classifier."""
    folder = tmp_path_factory.mktemp("runs")
    for seed, name in enumerate(("first", "second")):
        runs.train(root, runs.SOURCE_ONLY, work_dir=folder / name, seed=seed, iters=2)
    runs.train(root, "source_only_lenet_usps-to-mnist", work_dir=folder / "digits", iters=2)
    return folder


def picture(path, width=40):
    """Its `width` shows in its mask, and decides its pixels."""
    return save(Path(path), np.random.default_rng(width).integers(256, size=(32, width, 3)))


def widths(folder="out/masks"):
    files = Path(folder).rglob("*.png")
    return {file.relative_to(folder).as_posix(): Image.open(file).width for file in files}


def rows():
    return {row.pop("path"): row for row in read_csv(Path("out/predictions.csv"))}


def forget_inputs(folder):
    """Leave the record as version 0.2 wrote it."""
    record = Path(folder, ".mmuda-predictions")
    lines = (json.loads(line)[:2] for line in record.read_text().splitlines() if line)
    record.write_text("".join(f"\n{json.dumps(line)}" for line in lines if line[1]))


@pytest.mark.parametrize("calls", [["in"], ["in/a.png", "in/a.bmp"]])
def test_names_that_differ_in_their_extension_both_get_masks(made, calls):
    picture("in/a.png", 40), picture("in/a.bmp", 41)
    for given in (*calls, *reversed(calls), "in"):
        assert not main(["predict", str(made / "first"), given, "--out", "out"])
    assert widths() == widths("out/overlays") == {"a.png": 40, "a.bmp.png": 41}


def test_a_second_folder_goes_under_its_own_name(made, capsys):
    for number, path in enumerate(("x/images/a.png", "y/images/a.png", "z/images/a.jpg")):
        picture(path, 40 + number)
    picture("y/images/b.png", 50)
    for folder in ("x", "y", "z", "y", "x"):
        assert not main(["predict", str(made / "first"), f"{folder}/images", "--out", "out"])
    expected = {"a.png": 40, "images/a.png": 41, "images/b.png": 50, "z/images/a.png": 42}
    assert widths() == expected
    printed = capsys.readouterr().out
    assert "y/images/a.png as masks/images/a.png" in printed
    assert "for 1 image are in" in printed and "for 2 images are in" in printed

    Path("x").rename("moved")
    assert not mmuda.predict(made / "second", "moved/images", "out").renamed
    picture("y/images/a.png", 60)
    mmuda.predict(made / "first", "y/images", "out")
    assert widths() == expected | {"images/a.png": 60}

    mmuda.predict(made / "first", ["moved/images", "y/images"], "both")
    assert widths("both/masks") == {"images/a.png": 40, "y/images/a.png": 60, "y/images/b.png": 50}


def test_a_file_that_cannot_be_read_is_named(made):
    picture("in/a.jp2")
    Path("in/b.HEIC").touch()
    outcome = mmuda.predict(made / "first", "in", "out")
    assert widths() == {"a.png": 40}
    assert "is HEIF" in outcome.failures[Path("in/b.HEIC")]


def test_a_video_and_a_folder_of_its_name_keep_their_own_masks(made):
    picture("in/clip/000001.png", 40)
    rasters.video("in/clip.mp4", [np.zeros((32, 48, 3), np.uint8)] * 2)
    assert not mmuda.predict(made / "first", "in", "out").failures
    assert sorted(widths().values()) == [40, 48, 48]


def test_masks_with_no_recorded_input_are_known_by_their_overlays(made):
    picture("in/a.png")
    save(Path("other/a.png"), np.full((32, 40, 3), 200))
    mmuda.predict(made / "first", "in", "out")
    image, ids = (np.asarray(Image.open(f"{place}/a.png")) for place in ("in", "out/masks"))
    # Version 0.2 painted every pixel.
    with OutputFolder(Path("out")).writing("overlays/a.png", Origin("../in/a.png")) as scratch:
        write_png(scratch, overlay(image, ids, Trained(made / "first").palette))
    before = Path("out/overlays/a.png").read_bytes()
    forget_inputs("out")
    assert mmuda.predict(made / "second", "other", "out").renamed
    assert Path("out/overlays/a.png").read_bytes() == before
    again = mmuda.predict(made / "second", "in", "out")
    assert not (again.renamed or again.failures)
    assert Path("out/overlays/a.png").read_bytes() != before


@pytest.mark.parametrize("is_old", [False, True])
def test_the_table_keeps_every_inputs_rows(made, root, is_old):
    picture("x/a.png"), picture("x/=b.png")
    save(Path("y/a.png"), np.full((32, 40, 3), 255))
    mmuda.predict(made / "digits", "x", "out")
    first = rows()
    if is_old:
        forget_inputs("out")
    for folder in ("y", "x", "y"):
        mmuda.predict(made / "digits", folder, "out")
    assert list(rows()) == ["=b.png", "a.png", "y/a.png"] and first.items() <= rows().items()
    assert rows()["a.png"] != rows()["y/a.png"]
    for _ in range(2):
        mmuda.test("source_only_lenet_usps-to-mnist", made / "digits", data_root=root, out="out")
    assert first.items() <= rows().items()
    assert {name.rpartition("/")[0] for name in rows()} == {"", "y", "mnist/test"}


def test_test_keeps_the_masks_of_other_data(made, root):
    mmuda.test(runs.SOURCE_ONLY, made / "first", data_root=root, show_dir="out")
    mmuda.test(runs.SOURCE_ONLY, made / "second", data_root=root, show_dir="out")
    before = {file: file.read_bytes() for file in Path("out").glob("*.png")}
    shutil.copytree(root / "demo_streets", "other/demo_streets")
    for file in Path("other/demo_streets/hazy/val/images").iterdir():
        Image.open(file).rotate(180).save(file)
    with pytest.raises(UserError, match="not recorded as a result of this input"):
        mmuda.test(runs.SOURCE_ONLY, made / "second", data_root="other", show_dir="out")
    assert all(file.read_bytes() == content for file, content in before.items())


def test_an_export_replaces_only_its_own_runs(made):
    shutil.copytree(made / "first", "run")
    mmuda.export("run", "stock", format="mmseg")
    before = Path("stock/model.pth").read_bytes()
    Path("stock/.mmuda-exports").unlink()  # as in a folder of version 0.2
    mmuda.export("run", "stock", format="mmseg")
    Path("run").rename("moved")
    mmuda.export("moved", "stock", format="mmseg")
    shutil.copytree(made / "second", "run")
    with pytest.raises(UserError, match="so it is kept"):
        mmuda.export("run", "stock", format="mmseg")
    assert Path("stock/model.pth").read_bytes() == before

    Path("mine").mkdir()
    Path("mine/model.pth").write_text("my own")
    with pytest.raises(UserError, match="so it is kept"):
        mmuda.export("run", "mine", format="mmseg")
    assert [file.read_text() for file in Path("mine").iterdir()] == ["my own"]


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    """A run whose baseline finds bright squares, and whose own model says the opposite."""
    folder = tmp_path_factory.mktemp("adapted")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        patch.setenv("MMUDA_TRUSTED_MODEL", "output_networks:segmentor")
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.setattr("mmuda.apis.conclusion.write_report", lambda *_: None)
        Path("output_networks.py").write_text(NETWORKS)
        from output_networks import segmentor

        network = segmentor()
        for layer in (network[0], network[2]):
            torch.nn.init.ones_(layer.weight), torch.nn.init.zeros_(layer.bias)
        network[2].weight.data[0] = -1
        torch.save(network.state_dict(), "given.pt")
        Path("classes.txt").write_text("background\nsquare\n")
        for number in range(4):
            mask = np.zeros((32, 32, 3))
            mask[5 * number :, 3 * number :][:12, :12] = 1
            save(Path(f"target/{number}.png"), 20 + 200 * mask)
        given = dict(
            model="output_networks:segmentor", checkpoint="given.pt", classes="classes.txt"
        )
        mmuda.adapt(target="target", out="run", iters=2, device="cpu", **given)
        content = torch.load(last := Path("run/iter_2.pth"))
        weights = torch.load("run/source_only/iter_0.pth")["state_dict"]
        content["state_dict"] = {k: v.flip(0) if ".2." in k else v for k, v in weights.items()}
        torch.save(content, last)
        yield folder


def copy_of(folder, model):
    shutil.copytree(folder / "run", "run", dirs_exist_ok=True)
    results = json.loads(Path("run/results.json").read_text())
    results["chosen"] = dict(model=model, because="the test says so")
    Path("run/results.json").write_text(json.dumps(results))


def finds_squares(masks):
    shares = [np.asarray(Image.open(file)).mean() for file in Path(masks).iterdir()]
    assert shares
    return shares == [144 / 32**2] * len(shares)


def test_every_command_takes_the_chosen_model_and_says_so(adapted, capsys):
    target = shutil.copytree(adapted / "target", "moved")
    for model in ("adapted", "source_only"):
        copy_of(adapted, model)
        is_right, sentence = model == "source_only", mmuda.load("run").chosen.sentence
        assert ("source_only" in sentence) == is_right and sentence in capsys.readouterr().err
        assert mmuda.load("run")("moved/0.png")[0, 0] == is_right
        for command in (
            ["predict", "run", target, "--out", "out"],
            ["suggest", "run", "-n", "2", "--target", target, "--out", model],
            ["export", "run", "--format", "state_dict", "--out", "weights.pt"],
        ):
            assert not main(command)
            assert sentence in capsys.readouterr().out
        assert finds_squares("out/masks") == finds_squares(f"{model}/masks") == is_right
        assert (torch.load("weights.pt")["2.weight"][1] == 1).all() == is_right
    by_path = mmuda.predict("run/iter_2.pth", target, "out")
    assert by_path.chosen.model is None and not finds_squares("out/masks")


def test_onnx_is_of_the_chosen_model_and_spares_a_users_file(adapted, monkeypatch):
    copy_of(adapted, "source_only")
    Path("mine.onnx").write_text("my own")
    assert main(["export", "run", "--out", "mine.onnx"]) == 2
    assert Path("mine.onnx").read_text() == "my own"
    assert mmuda.export("run", "model.onnx")["chosen"].model == "source_only"
    Path(".mmuda-exports").unlink()
    monkeypatch.setattr("mmuda.__version__", "99")
    assert not main(["export", "run", "--out", "model.onnx"])
    image = np.asarray(Image.open(adapted / "target/0.png"))
    labels, _ = onnxruntime.InferenceSession("model.onnx").run(None, {"image": image[None]})
    assert np.array_equal(labels[0], image[..., 0] > 100)
    assert main(["export", "run/iter_2.pth", "--out", "model.onnx"]) == 2


def test_an_unfinished_run_is_refused_before_anything_is_written(adapted, capsys):
    copy_of(adapted, "adapted")
    Path("run/results.json").unlink()
    for command in (["predict", "run", str(adapted)], ["export", "run"], ["suggest", "run", "-n1"]):
        assert main([*command, "--out", "out"]) == 2
        assert "--resume" in capsys.readouterr().err and not Path("out").exists()
    with pytest.raises(UserError, match="unfinished"):
        mmuda.load("run")


def test_suggest_never_gives_two_images_one_label(adapted):
    shutil.copytree(adapted / "target", "target")
    Path("target/3.png").unlink()
    Image.open(adapted / "target/3.png").save("target/0.bmp")
    with pytest.raises(UserError, match="would share one label"):
        mmuda.suggest(adapted / "run", 4, "out", target="target")
    assert not Path("out").exists()
    assert len(mmuda.suggest(adapted / "run", 4, "out", format="coco", target="target").images) == 4


@pytest.mark.parametrize("density", [0, 0.3, 0.6, 0.8, 1])
def test_codes_and_outlines_of_many_parts_and_holes_are_exact(density):
    mask = np.random.default_rng(0).random((47, 61)) < density
    count, parts = cv2.connectedComponents(mask.astype(np.uint8))
    expected = [run_lengths.encode(np.asfortranarray(parts == part)) for part in range(1, count)]
    assert list(part_codes(mask)) == expected
    filled = np.zeros(mask.shape, np.uint8)
    for points in outlines(mask):
        cv2.fillPoly(filled, [points.astype(np.int32)], 1)
    assert np.array_equal(filled, mask)

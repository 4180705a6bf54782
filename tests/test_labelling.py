"""The loop of `suggest`, `adapt --from` and `judge`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import runs
import tifffile
from PIL import Image
from stand_ins import save
from test_default import TINY, blobs, fields

import mmuda
from mmuda.apis import conclusion
from mmuda.cli import main
from mmuda.datasets.labelled_target import LabelledTarget
from mmuda.evaluation.suggestions import Looks, choose
from mmuda.runs.choice import chosen_model
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError

SMALL = dict(pretrained="none", size=(64, 64), cfg_options=TINY, device="cpu")


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr(conclusion, "write_report", lambda *_: None)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def label(numbers, folder="labels"):
    for number in numbers:
        save(Path(folder, f"{number}.png"), blobs(10 + number, True)[1])


def test_two_rounds_from_suggestions_to_the_report(capsys):
    data = fields(bright_target=True)
    mmuda.adapt(out="run", iters=12, **data, **SMALL)
    first = contents("run")
    assert not main(["suggest", "run", "-n", "2", "--out", "round1", "--format", "labelme"])
    assert "--from run --target-masks round1/images" in capsys.readouterr().out
    edited, untouched = sorted(Path("round1/images").glob("*.json"))
    name = edited.with_suffix(".png").name
    assert Path("round1/images", name).read_bytes() == Path("target", name).read_bytes()
    content = json.loads(edited.read_text())
    content["shapes"] = [dict(label="blob", shape_type="circle", points=[[9, 9], [9, 14]])]
    edited.write_text(json.dumps(content))

    flags = [word for key, path in data.items() for word in (f"--{key.replace('_', '-')}", path)]
    more = ["--from", "run", "--target-masks", "round1/images", "--out", "run2", "--device", "cpu"]
    assert main(["adapt", *flags, *more]) == 2
    refusal = f"1 came back untouched from `suggest` or `predict`: that of {untouched.stem}.png"
    assert refusal in capsys.readouterr().err
    assert not main(["adapt", *flags, *more, "--trust-guesses"])
    mmuda.report("run2")
    assert "The labels of 2 target images trained" in Path("run2/report.html").read_text("utf-8")
    assert contents("run") == first
    baseline = Trained("run/source_only").path
    for run in ("run2", "run2/source_only"):
        results = json.loads(Path(run, "results.json").read_text())
        assert (results["labelled_target_images"], results["iterations"]) == (2, 4)
        start = (chosen_model(Path("run")).checkpoint if run == "run2" else baseline).resolve()
        assert Trained(run).meta["config"]["load_from"] == str(start)

    second = mmuda.suggest("run2", 6, "round2")
    assert {path.stem for path in second.images} == set("012345") - {edited.stem, untouched.stem}
    more = dict(target_masks=second.labels, trust_guesses=True, plan_only=True)
    plan = mmuda.adapt(out="run3", from_run="run2", **more, **data)
    assert "from 6 labelled target images" in plan["reasons"]["labels"]
    with pytest.raises(UserError, match="may hold your labels"):
        mmuda.suggest("run2", 1, "round2")

    shutil.rmtree("round1")  # The run remembers what trained it.
    shutil.copy(Path("target", name), "val/0.png")
    with pytest.raises(UserError, match="png is also a labelled target image"):
        mmuda.judge("run2", "val", "val masks")
    with pytest.raises(UserError, match="png is also a labelled target image"):
        label([int(second.images[0].stem)])
        mmuda.adapt(out="run4", from_run="run2", target_masks="labels", **data)


def test_scribbles_teach_both_models_what_the_source_cannot():
    """The target also has red blobs, and only its labels say that they are background."""
    data = fields(bright_target=True)
    for offset, role in ((10, "target"), (20, "val")):
        for number in range(6):
            (image, mask), (_, red) = (blobs(offset + number + n, True) for n in (0, 100))
            image = np.dstack([image] * 3)
            image[red & ~mask] = (255, 170, 120)
            save(Path(role, f"{number}.png"), image)
    scribbles = np.where(np.arange(64)[:, None] % 8 < 3, blobs(10, True)[1], 255)
    save(Path("labels/0.png"), scribbles)
    options = SMALL | {
        "cfg_options": TINY | {"train_cfg.stage1.iters": 50, "train_cfg.stage2.iters": 50}
    }
    gain = mmuda.adapt(out="run", target_masks="labels", **data, **options)["verdict"]["gain"]
    red = blobs(120, True)[1] & ~blobs(20, True)[1]
    assert mmuda.load("run/iter_50.pth")("val/0.png")[red].mean() > 0.6
    assert min(gain["source_only"], gain["adapted"]) > 65


def test_the_baseline_learns_from_the_same_labels_with_any_method():
    data = fields(bright_target=True) | {"val": None, "val_masks": None}
    label([0, 3])
    options = SMALL | dict(backbone="dinov2-s", iters=4, target_masks="labels")
    for method in ("minent", "default", "source_only"):
        assert (
            mmuda.adapt(out=method, method=method, **data, **options)["labelled_target_images"] == 2
        )
    to_label = json.loads(Path("default/results.json").read_text())["verdict"]["to_label"]
    assert sorted(Path(image).stem for image in to_label) == ["1", "2", "4", "5"]
    assert runs.same(
        *(runs.weights(Path(run), 4) for run in ("default/source_only", "source_only"))
    )


def test_a_classifier_takes_a_list_or_folders():
    for number in range(8):
        save(Path("source", "ab"[number % 2], f"{number}.png"), blobs(number, number % 2)[0])
        save(Path("target", f"{number}.png"), blobs(10 + number, number % 2)[0])
    tiny = {"model.backbone.width": 64, "model.backbone.depth": 1}
    mmuda.adapt("source", "target", "run", iters=6, pretrained="none", cfg_options=tiny)
    found = mmuda.suggest("run", 2, "round1")
    others = sorted(set("01234567") - {path.stem for path in found.images})
    Path("list.csv").write_text(f"path,label\n{others[0]}.png,b")
    Path("folders/a").mkdir(parents=True)
    shutil.copy(f"target/{others[1]}.png", "folders/a/renamed.png")
    labels = [found.labels, "list.csv", "folders"]
    more = dict(from_run="run", target_labels=labels)
    with pytest.raises(UserError, match=r"labels\.csv came back untouched.*--trust-guesses"):
        mmuda.adapt("source", "target", "run2", **more)
    results = mmuda.adapt("source", "target", "run2", trust_guesses=True, **more)
    assert results["labelled_target_images"] == 4
    assert {path.stem for path in mmuda.suggest("run2", 8, "round2").images} <= set(others[2:])


def test_large_scenes_and_stacks_are_labelled_in_pieces():
    data = fields(bright_target=True) | {"val": None, "val_masks": None, "target": "scenes"}
    pages = np.random.default_rng(0).integers(4000, size=(2, 40, 1100), dtype=np.uint16)
    Path("scenes").mkdir()
    tifffile.imwrite("scenes/scan.tif", pages, photometric="minisblack")
    options = dict(tile=(32, 32), iters=2, pretrained="none", baseline=False)
    mmuda.adapt(out="run", **data, **options)
    found = mmuda.suggest("run", 6, "round1", format="yolo")
    assert "scan_page2_x366_y0_367x40.png" in [path.name for path in found.images]

    mask = np.full((40, 367), 255)
    mask[:, :9], mask[:, 9:20] = 1, 0
    save(Path("labels/scan_page2_x366_y0_367x40.png"), mask)
    results = mmuda.adapt(out="run2", from_run="run", target_masks="labels", **data)
    assert results["labelled_target_images"] == 1
    stream = Trained("run2").stored("train_dataloader").labelled_target.dataset
    stream.pipeline = stream.pipeline[:2]
    (sample,) = LabelledTarget(**{key: v for key, v in stream.items() if key != "type"})
    np.testing.assert_equal(sample["gt_seg_map"], mask)
    assert np.corrcoef(sample["img"][..., 0].ravel(), pages[1, :, 366:733].ravel())[0, 1] > 0.999
    assert len(mmuda.suggest("run2", 6, "round2").images) == 5
    assert "untouched" in str(
        mmuda.check(**data, target_masks=found.labels, undrawn_is_empty=True).problems
    )


def test_two_targets_may_have_files_of_one_name():
    data = fields(bright_target=True) | {
        "target": ["target", "val"],
        "val": None,
        "val_masks": None,
    }
    save(Path("labels/target2/1.png"), np.tri(64))
    findings = mmuda.check(**data, target_masks="labels")
    assert list(findings.profile.domains["labelled_target"].files.values()) == [
        str(Path("val/1.png").resolve())
    ]


@pytest.mark.parametrize(
    ("name", "mask", "message"),
    [
        ("0.png", 255 * np.tri(64), "hold only 0 and 255, where the source's"),
        ("0.png", np.tri(60), "is 60×60, but"),
        ("other.png", np.tri(64), "No mask in .* belongs to a target image"),
        ("0_x50_y0_20x20.png", np.tri(20), "a place that .*0.png does not have"),
        ("0_x40_y0_20x20.png", np.tri(20), "labels a crop, so the run needs tiles"),
        ("5.png", np.tri(64), "renamed.bmp is also a labelled target image"),
    ],
)
def test_labels_that_cannot_train_are_refused(name, mask, message):
    data = fields(bright_target=True)
    Image.open("target/5.png").save("val/renamed.bmp")
    save(Path("val masks/renamed.png"), np.tri(64))
    save(Path("labels", name), mask)
    with pytest.raises(UserError, match=message):
        mmuda.adapt(out="run", target_masks="labels", iters=2, **data, **SMALL)


def test_choosing_covers_each_cluster_once_and_passes_over_duplicates():
    rng = np.random.default_rng(0)
    features = np.eye(3).repeat([6, 4, 2], 0) + rng.normal(0, 0.2, (12, 3))
    thumbnails = np.eye(12)
    thumbnails[1], thumbnails[2] = thumbnails[0], 0
    looks, clusters = Looks(features, thumbnails), np.arange(3).repeat([6, 4, 2])
    assert clusters[choose(looks, 3)].tolist() == [0, 1, 2]
    assert clusters[choose(looks, 1, labelled=[0])].tolist() == [1]
    assert not {0, 1, 2, 7} & set(choose(looks, 12, labelled=[0], barred=[thumbnails[7]]))
    doubted = [choose(looks, count, labelled=[0], doubt=lambda row: row) for count in (1, 7)]
    assert clusters[doubted[0]].tolist() == [2] and doubted[1][:1] == doubted[0]

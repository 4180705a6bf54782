"""A run knows its inputs by their content."""

import hashlib
import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import runs
import tifffile
import torch
from PIL import Image
from stand_ins import save
from test_default import blobs, fields
from torch import nn

import mmuda
from mmuda.apis import adapt, conclusion
from mmuda.cli import main
from mmuda.io.guess_formats import WRITERS, Guesses
from mmuda.io.palettes import palette_for
from mmuda.planner import new_run
from mmuda.runs.checkpoints import checkpoints_in, read_checkpoint, write_checkpoint
from mmuda.runs.guesses import GuessRecord
from mmuda.runs.record import RECORD, read_record
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError

CLASSES = ["background", "blob"]
MODEL = dict(model="test_record:network", checkpoint="weights.pt", iters=2, device="cpu")


def network():
    return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Conv2d(4, 2, 1))


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr(conclusion, "write_report", lambda *_: None)


@pytest.fixture
def data():
    """Two of the target's images are labelled, and the network finds bright blobs."""
    net = network()
    for layer in (net[0], net[2]):
        nn.init.zeros_(layer.weight), nn.init.zeros_(layer.bias)
    net[0].weight.data[:, :, 1, 1], net[2].weight.data[1] = 1, 1
    torch.save(net.state_dict(), "weights.pt")
    for number in (0, 1):
        save(Path(f"labels/{number}.png"), blobs(10 + number, True)[1])
    return fields(bright_target=True) | {"target_masks": "labels"}


def without_source(data):
    return {key: value for key, value in data.items() if "source" not in key}


def problems(data, **changes):
    return "\n".join(mmuda.check(**data | changes).problems)


def score(image, name, **options):
    """Add an image to the validation data."""
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(Path("val", name), **options)
    save(Path("val masks", name).with_suffix(".png"), np.tri(image.height, image.width))


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("copy.png", "RGBA", {}),
        ("copy.tif", "RGB", {}),
        ("copy.png", "P", {}),
        ("copy.jpg", "RGB", {"quality": 95}),
        ("copy.jpg", "L", {"quality": 50}),
        ("copy.webp", "RGB", {}),
    ],
)
@pytest.mark.parametrize(
    ("folder", "kind"), [("target", "a labelled"), ("source", "in the source")]
)
def test_a_copy_in_any_format_may_not_score(data, folder, kind, name, mode, options):
    score(Image.open(f"{folder}/1.png").convert(mode), name, **options)
    assert f"{name} is also {kind}" in problems(data)


@pytest.mark.parametrize("ending", ["png", "jpg"])
def test_neighbouring_frames_and_nearly_black_images_may_score(data, ending):
    frame = np.kron(blobs(10, True)[0], np.ones((8, 8))).astype(np.uint8)
    moved, noisy = frame.copy(), frame + np.random.default_rng(0).normal(0, 8, frame.shape)
    moved[100:104, 100:104] = 120
    dark, other_dark = np.zeros((2, 512, 512), np.uint8)
    dark[9:12, 9:12] = other_dark[20:23, 9:12] = 200
    for name, image in (("frame", frame), ("dark", dark), ("black", 0 * dark)):
        Image.fromarray(image).save(f"target/{name}.{ending}")
        save(Path(f"labels/{name}.png"), np.tri(512))
    others = [
        moved,
        np.roll(frame, 1, 1),
        noisy.clip(0, 255).astype(np.uint8),
        other_dark,
        0 * dark,
    ]
    for number, image in enumerate(others):
        score(image, f"other{number}.{ending}")
    assert not problems(data)


@pytest.mark.parametrize(
    ("labelled", "scored", "name", "leaks"),
    [
        ("_x40_y0_40x48", np.s_[:48, 40:80], "renamed.png", True),
        ("_x40_y0_40x48", np.s_[:48, 40:80], "renamed.jpg", True),
        ("_x40_y0_40x48", np.s_[:, :], "whole.png", True),
        ("_x40_y0_40x48", np.s_[:90, 20:], "around.png", True),
        ("_x40_y0_40x48", np.s_[20:60, 60:100], "scene_x60_y20_40x40.png", True),
        ("_x40_y0_40x48", np.s_[:48, :40], "scene_x0_y0_40x48.png", False),
        ("", np.s_[7:50, 9:60], "renamed.png", True),
        ("", np.s_[7:50, 9:60], "scene_x9_y7_51x43.jpg", True),
        ("", np.s_[50:7:-1, 9:60], "scene_x9_y7_51x43.png", False),
    ],
)
def test_a_crop_and_its_scene_share_their_labels(data, labelled, scored, name, leaks):
    scene = np.random.default_rng(0).integers(30, 220, (96, 120, 3), np.uint8)
    save(Path("target/scene.png"), scene)
    save(Path(f"labels/scene{labelled}.png"), np.tri(48, 40) if labelled else np.tri(96, 120))
    score(scene[scored], name)
    found = problems(data)
    assert f"{name} is also a labelled target image" in found if leaks else not found


def test_the_picture_of_a_16_bit_page_is_known_as_that_page(data):
    shutil.rmtree("target"), shutil.rmtree("labels"), Path("target").mkdir()
    pages = np.random.default_rng(0).integers(4000, size=(2, 64, 64), dtype=np.uint16)
    tifffile.imwrite("target/scan.tif", pages, photometric="minisblack")
    mmuda.adapt(out="run", **MODEL, **data | {"target_masks": None})
    mmuda.suggest("run", 2, "round")
    save(Path("labels/scan_page2.png"), np.tri(64))
    score(Image.open("round/images/scan_page1.png"), "first.png")
    assert not problems(data)
    score(Image.open("round/images/scan_page2.png"), "second.png")
    assert "second.png is also a labelled target image" in problems(data)


def export(form, masks, record=False):
    """The masks of the target's first images, as that tool's files."""
    masks = {Path(f"{number}.png"): np.uint8(mask) for number, mask in enumerate(masks)}
    Path("round/images").mkdir(parents=True)
    guesses = GuessRecord(Path("round"), suggested=True)
    for name, mask in masks.items():
        shutil.copy("target" / name, "round/images")
        if record:
            guesses.add_mask(name, mask)
    place = WRITERS[form](Guesses(Path("round"), masks, CLASSES, palette_for(CLASSES)))
    shutil.copytree("round", "elsewhere", ignore=shutil.ignore_patterns(".*"))
    return "elsewhere" / place.relative_to("round")


@pytest.mark.parametrize("form", WRITERS)
def test_an_untouched_guess_neither_trains_nor_scores_unless_trusted(data, form):
    place = export(form, [np.tri(64)], record=True)
    as_val = dict(val="round/images", val_masks=place, target_masks=None)
    for use in (as_val, dict(target_masks=place)):
        assert "came back untouched" in problems(data, **use)
        assert "--trust-guesses" in problems(data, **use)
        assert not problems(data, **use, trust_guesses=True)


def test_a_true_label_that_a_model_matches_is_no_guess(data):
    time.sleep(0.02)  # Files are dated in ticks of the clock.
    Path("predicted").mkdir()
    guesses = GuessRecord(Path("predicted"))
    guesses.add_mask(Path("0.png"), np.uint8(blobs(20, True)[1]))
    guesses.add_mask(Path("1.png"), np.zeros((64, 64), np.uint8))
    save(Path("val masks/1.png"), np.zeros((64, 64)))
    assert not problems(data)
    shutil.copytree("val masks", "newer")
    assert "2 came back untouched" in problems(data, val_masks="newer")


@pytest.mark.parametrize("form", ["coco", "cvat", "yolo", "labelme", "label-studio"])
def test_an_image_that_an_export_only_lists_stays_unlabelled(data, form):
    """LabelMe and Label Studio have no entry until somebody saves one."""
    data["target_masks"] = export(form, [np.tri(64), np.zeros((64, 64)), np.zeros((64, 64))])
    by_default, as_empty = (mmuda.check(**data, undrawn_is_empty=flag) for flag in (False, True))
    lists_all = form in ("coco", "cvat", "yolo")
    assert len(by_default.sizes["labelled_target"]) == (1 if lists_all else 3)
    assert ("--undrawn-is-empty" in str(by_default.warnings)) == lists_all
    assert len(as_empty.sizes["labelled_target"]) == 3


def test_what_mmuda_wrote_inside_the_target_is_no_target_image(data):
    mmuda.check(**data, out="target/checked")
    mmuda.adapt(out="target/run", **MODEL, **data)
    for out in ("target", "target/predicted"):
        mmuda.predict("target/run", "val", out)
    mmuda.suggest("target/run", 2, "target/round")
    findings = mmuda.check(**data)
    assert (len(findings.sizes["target"]), findings.problems) == (6, [])


def test_resuming_names_each_change_and_scores_new_labels(data, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(adapt, "conclude", interrupt)
        mmuda.adapt(out="run", **MODEL, **data)
    weights = runs.weights(Path("run"), 2)

    def refusal(**changes):
        with pytest.raises(UserError) as refused:
            mmuda.adapt(out="run", resume=True, **MODEL | data | changes)
        return str(refused.value)

    torch.save(network().state_dict(), "other.pt")
    assert "--checkpoint was a file with the digest" in refusal(checkpoint="other.pt")
    assert "--range was not given, and is 0 100" in refusal(value_range=(0, 100))
    assert "--nodata was not given, and is 0" in refusal(nodata=0)
    assert "iters" in refusal(iters=3) and "seed" in refusal(seed=1)
    Path("swapped.txt").write_text("blob\nbackground")
    assert "has the classes blob, background" in refusal(classes="swapped.txt")
    target = Path("target").resolve()
    for name, folder, phrase in [
        ("1.png", "labels", f"The labels of these have changed: {target / '1.png'}."),
        ("2.png", "labels", f"These are new: {target / '2.png'}."),
        ("1.png", "source masks", "--source holds other images or labels"),
        ("5.png", "target", f"The pixels of these have changed: {target / '5.png'}."),
    ]:
        shutil.copytree(folder, "kept")
        save(Path(folder, name), np.tri(64))
        assert phrase in refusal()
        shutil.rmtree(folder), Path("kept").rename(folder)

    assert not main(["adapt", "--out", "run", "--resume"])
    first = json.loads(Path("run/results.json").read_text())
    for file in Path("val masks").iterdir():
        save(file, np.roll(Image.open(file), 9, 0))
    results = mmuda.adapt(out="run", resume=True, **MODEL, **data)
    scores = [own["metrics"][own["headline"]] for own in (first, results)]
    assert scores[1] == pytest.approx(results["verdict"]["gain"]["adapted"])
    assert scores[1] < scores[0] - 20 and runs.same(runs.weights(Path("run"), 2), weights)


def interrupt(*_, **__):
    raise KeyboardInterrupt


def forget_the_record(run):
    """Leave the run as a release with no record did."""
    images = (np.array(Image.open(f"target/{number}.png")) for number in (0, 1))
    digests = [hashlib.sha256(image.data).hexdigest()[:16] for image in images]
    Path(run, RECORD).unlink()
    for file in checkpoints_in(Path(run)):
        content = read_checkpoint(file)
        content["meta"]["config"]["labelled_digests"] = digests
        write_checkpoint(file, content)


@pytest.mark.parametrize("has_record", [True, False])
def test_a_round_keeps_the_earlier_labels_wherever_they_go(data, has_record, monkeypatch):
    data = without_source(data)
    mmuda.adapt(out="run", **MODEL, **data)
    if not has_record:
        forget_the_record("run")
    save(Path("more/2.png"), blobs(12, True)[1])
    second = MODEL | data | dict(from_run="run", out="run2", target_masks="more")
    Path("labels").rename("moved")
    with pytest.raises(UserError, match=r"no longer in .*labels\. Give its new place"):
        mmuda.adapt(**second)
    plan = mmuda.adapt(**second | dict(target_masks=["moved", "more"], plan_only=True))
    assert "from 3 labelled" in plan["reasons"]["labels"]

    Path("moved").rename("labels")
    everything = [path for path in Path().iterdir() if path.name != ".cache"]
    Path("project").mkdir()
    for path in everything:
        path.rename("project" / path)
    monkeypatch.chdir("project")
    assert mmuda.adapt(**second)["labelled_target_images"] == 3
    assert mmuda.adapt(**second, resume=True)["labelled_target_images"] == 3


@pytest.mark.parametrize("has_record", [True, False])
def test_judge_needs_no_source_and_still_knows_what_trained(data, has_record):
    data["classes"] = shutil.move("classes.txt", "source masks")
    mmuda.adapt(out="run", **MODEL, **data)
    if not has_record:
        forget_the_record("run")
    source, labelled = Image.open("source/0.png").copy(), Image.open("target/0.png").copy()
    for folder in ("source", "source masks", "labels"):
        shutil.rmtree(folder)
    assert mmuda.judge("run", "val", "val masks")["verdict"]["gain"]["images"] == 6
    score(labelled.convert("LA"), "labelled.png")
    score(source, "source.jpg")
    with pytest.raises(UserError, match=r"labelled\.png is also a labelled") as refused:
        mmuda.judge("run", "val", "val masks")
    assert ("source.jpg is also in the source" in str(refused.value)) == has_record


def test_a_student_and_a_report_check_labels_that_came_after_the_run(data):
    (
        shutil.copy("target/2.png", "val/copy.png"),
        shutil.copy("val masks/0.png", "val masks/copy.png"),
    )
    mmuda.adapt(out="run", **MODEL, **without_source(data))
    guessed = dict(val="round/images", val_masks=mmuda.suggest("run", 1, "round").labels)
    student = dict(iters=1, batch_size=2, pretrained="none")
    with pytest.raises(UserError, match="came back untouched"):
        mmuda.distill("run", "small", moved=guessed, **student)
    with pytest.raises(UserError, match="came back untouched"):
        mmuda.report("run", **guessed)
    save(Path("labels/2.png"), np.tri(64))
    with pytest.raises(UserError, match=r"copy\.png is also a labelled"):
        mmuda.distill("run", "small", **student)

    Path("labels/2.png").rename("labels/3.png"), Path("labels/0.png").unlink()
    mmuda.distill("run", "small", **student)
    roles = {Path(s.path).name: s.role for s in read_record(Path("small")).labelled}
    assert roles == {"0.png": "earlier", "1.png": "labelled_target", "3.png": "labelled_target"}
    Path("labels").rename("moved")
    assert mmuda.distill("run", "small", resume=True, moved=dict(target_masks="moved"))["metrics"]
    save(Path("moved/3.png"), np.eye(64))
    with pytest.raises(UserError, match=r"labels of these have changed: .*3\.png"):
        mmuda.distill("run", "small", resume=True)
    score(Image.open("target/3.png"), "late.png")
    with pytest.raises(UserError, match=r"late\.png is also a labelled"):
        mmuda.report("small", val="val", val_masks="val masks")


def test_a_run_with_no_record_refuses_to_resume_on_changed_masks(data):
    mmuda.adapt(out="run", **MODEL, **data)
    forget_the_record("run")
    assert mmuda.adapt(out="run", resume=True, **MODEL, **data)["metrics"]
    save(Path("labels/1.png"), np.tri(64))
    with pytest.raises(UserError, match="Some labels have changed"):
        mmuda.adapt(out="run", resume=True, **MODEL, **data)


def test_a_round_starts_from_the_chosen_model_of_a_finished_run(data, capsys):
    results = mmuda.adapt(out="run", **MODEL, **data)
    second = MODEL | data | dict(from_run="run", out="run2")
    chosen = {"model": "source_only", "because": "it scored higher"}
    Path("run/results.json").write_text(json.dumps(results | {"chosen": chosen}))
    mmuda.adapt(**second)
    assert "because it scored higher" in capsys.readouterr().out
    start = Trained("run2").stored("load_from")
    assert Path(start).parent == Path("run/source_only").resolve()
    assert len(read_record(Path("run2/source_only")).of("labelled_target")) == 2
    Path("run/results.json").unlink()
    with pytest.raises(UserError, match="mmuda adapt --out run --resume"):
        mmuda.adapt(**second | {"out": "run3"})


@pytest.mark.parametrize("step", [(new_run, "make_plan"), (adapt, "make_baseline")])
def test_a_second_adapt_on_a_busy_folder_writes_nothing(data, step, monkeypatch):
    original, refusals = getattr(*step), []

    def contents():
        return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}

    def after_a_second_adapt(*arguments):
        before = contents()
        with pytest.raises(UserError, match="run is in use by process") as refused:
            mmuda.adapt(out="run", resume=True, **MODEL, **data)
        refusals.append(refused.value)
        assert contents() == before
        return original(*arguments)

    monkeypatch.setattr(*step, after_a_second_adapt)
    assert mmuda.adapt(out="run", **MODEL, **data)["metrics"] and len(refusals) == 1

"""The default for one class on a background: its look, its augmentation and its self-training."""

import json
import runpy
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import runs
import tensorrt_support as tensorrt
import torch
import torch.nn.functional as F
from PIL import Image
from stand_ins import save

import mmuda
from mmuda import engine
from mmuda.datasets.varying import ZoomedCrop, vary_intensity
from mmuda.evaluation.report import gallery
from mmuda.io.images import read_image
from mmuda.methods import Batch, Network
from mmuda.methods.interface.looks import vary_looks
from mmuda.methods.interface.teacher import Teacher
from mmuda.registry import MODELS
from mmuda.runs.trained import Trained
from mmuda.utils.seeding import seeded

TINY = {
    "model.backbone.width": 64,
    "model.backbone.depth": 2,
    "model.backbone.trained_blocks": 1,
    "model.backbone.out_blocks": [-1],
    "model.neck.in_channels": 64,
}


def blobs(seed, bright):
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:64, :64]
    mask = np.zeros((64, 64), bool)
    for row, column in rng.integers(64, size=(4, 2)):
        mask |= np.hypot(y - row, x - column) < 7
    grey = rng.normal(40, 5, mask.shape) + 160 * mask
    return (grey if bright else 255 - grey).clip(0, 255), mask


def fields(bright_target):
    Path("classes.txt").write_text("background\nblob")
    for offset, role in enumerate(("source", "target", "val")):
        for number in range(6):
            image, mask = blobs(10 * offset + number, bright_target or role == "source")
            save(Path(role, f"{number}.png"), image)
            save(Path(f"{role} masks", f"{number}.png"), mask)
    masks = dict(source_masks="source masks", val_masks="val masks", classes="classes.txt")
    return dict(source="source", target="target", val="val", **masks)


def adapt(bright_target, **options):
    options |= dict(pretrained="none", size=(64, 64), cfg_options=TINY)
    return mmuda.adapt(out="run", **fields(bright_target), **options)


def test_a_target_of_the_opposite_look_is_inverted_and_the_model_keeps_that(monkeypatch):
    shown, predict = defaultdict(list), gallery._predict

    def recording(probe, dataset, index):
        maps = predict(probe, dataset, index)
        shown[probe.trained.meta["method"]].append(maps[1])
        return maps

    monkeypatch.setattr(gallery, "_predict", recording)
    results = adapt(bright_target=False, iters=120)
    before, after = np.array(shown["source_only"]), np.array(shown["default"])
    assert (before & after).sum() < 0.4 * (before | after).sum(), "the baseline sees no inversion"
    plan, gain = json.loads(Path("run/plan.json").read_text()), results["verdict"]["gain"]
    assert (plan["backbone"], plan["input_spec"]["scaling"]["inverts"]) == ("dinov2-s-native", True)
    assert plan["reasons"]["look"] in Path("run/report.html").read_text("utf-8").replace(
        "&#x27;", "'"
    )
    assert gain["source_only"] < 30 < 70 < gain["adapted"]
    assert not Trained("run/source_only").input_spec.scaling.inverts
    assert "teacher.model.backbone.pos_embed" not in Trained("run").method_state

    image, truth = read_image("val/0.png"), blobs(20, False)[1]
    assert (mmuda.load("run")(image) == truth).mean() > 0.94
    mmuda.export("run", "model.onnx")
    assert not tensorrt.unsupported("model.onnx")
    (labels,), _ = onnxruntime.InferenceSession("model.onnx").run(None, {"image": image[None]})
    assert (labels == mmuda.load("run")(image)).mean() > 0.999

    assert mmuda.judge("run/source_only", "val", "val masks")["verdict"]["status"] == "unusable"


def test_a_target_of_the_same_look_is_left_as_it_is():
    plan = adapt(bright_target=True, plan_only=True)
    assert (
        not plan["input_spec"]["scaling"]["inverts"] and "not inverted" in plan["reasons"]["look"]
    )


def test_the_baseline_is_a_source_only_run_and_the_saved_config_repeats_the_run():
    results = adapt(bright_target=True, iters=12)
    assert "Singular values" not in Path("run/report.html").read_text("utf-8")
    (log,) = Path("run/source_only").glob("*/*.log")
    assert "stage1: source_only" not in log.read_text("utf-8"), "the first stage is shared"
    assert "Singular values" in mmuda.report("run", analyses=True).read_text("utf-8")
    (config,) = Path("run").glob("*.py")
    assert engine.train(config, work_dir="again")["metrics"] == results["metrics"]
    assert runs.same(runs.weights(Path("run"), 12), runs.weights(Path("again"), 12))

    options = dict(pretrained="none", size=(64, 64), cfg_options=TINY, iters=12)
    mmuda.adapt(out="alone", method="source_only", **fields(bright_target=False), **options)
    assert runs.same(runs.weights(Path("run/source_only"), 12), runs.weights(Path("alone"), 12))
    first, last = (runs.weights(Path(run), 12) for run in ("run", "alone"))
    moved = {
        key.split(".")[2] for key in first if ".blocks." in key and not first[key].equal(last[key])
    }
    assert moved == {"1"}, "only the last block is tuned"


def test_the_example_goes_from_folders_to_a_picture(monkeypatch):
    fields(bright_target=True)
    monkeypatch.setattr(mmuda, "adapt", partial(mmuda.adapt, size=(64, 64), cfg_options=TINY))
    options = ["--out", "run", "--iters", "2", "--pretrained", "none"]
    monkeypatch.setattr(
        "sys.argv", ["", "source", "source masks", "classes.txt", "target", *options]
    )
    runpy.run_path(
        Path(__file__).parents[1] / "examples/folders_to_picture.py", run_name="__main__"
    )
    corner = np.asarray(Image.open("run/before_and_after.png"))[256:, :256]
    assert (corner == mmuda.load("run").overlay("target/0.png").resize((256, 256))).all()


@pytest.mark.parametrize("seed", range(8))
def test_varied_intensities_keep_hues_and_which_side_is_brighter(seed):
    pixels = torch.tensor([[0.2, 0.9], [0.1, 0.5], [0.05, 0.2]]).repeat_interleave(40, 1)
    with seeded(seed):
        varied = vary_intensity(pixels[:, None].expand(3, 40, 80))
    dark, bright = varied[..., :30].mean((1, 2)), varied[..., 50:].mean((1, 2))
    assert dark.mean() < bright.mean() and bright[0] > bright[1] > bright[2]


@pytest.mark.parametrize("bands", [3, 6])
def test_varied_looks_stay_in_place_and_keep_which_side_is_brighter(bands):
    pixels = torch.full((400, bands, 16, 16), 0.3)
    pixels[..., 8:] = 0.7
    with seeded(0):
        varied = vary_looks(pixels)
    columns = varied.mean((1, 2))
    assert ((columns > columns.mean(1, keepdim=True)) == (torch.arange(16) >= 8)).all()
    assert varied.mean((1, 2, 3)).std() > 0.05


def test_varied_looks_keep_values_beyond_the_domains_limits_apart():
    pixels = torch.tensor([1.0, 1.8]).repeat_interleave(8).expand(100, 3, 16, 16)
    with seeded(0):
        varied = vary_looks(pixels)
    assert ((varied[..., -1] - varied[..., 0]).mean((1, 2)).abs() > 0.1).all()


@pytest.mark.parametrize(("bands", "dtype"), [(3, np.uint8), (6, np.float32)])
@pytest.mark.parametrize("shape", [(200, 300), (40, 900)])
def test_a_zoomed_crop_keeps_its_mask_on_its_image(bands, dtype, shape):
    rows, columns = np.indices(shape)
    mask = ((rows * 6 // shape[0] + columns * 6 // shape[1]) % 2).astype(np.uint8)
    image = np.dstack([200 * mask] * bands).astype(dtype)
    crop, edges = ZoomedCrop(size=(192, 192), crop_size=(96, 96), octaves=1), []
    for seed in range(20):
        with seeded(seed):
            seen = crop(dict(img=image, gt_seg_map=mask, seg_fields=["gt_seg_map"]))
        assert seen["img"].shape == (96, 96, bands) and seen["img_shape"] == (96, 96)
        assert ((seen["img"][..., -1] > 100) == seen["gt_seg_map"]).mean() > 0.94
        edges.append(np.count_nonzero(np.diff(seen["gt_seg_map"])) / 96)
    assert min(edges) < 2 and max(edges) > 4, "a crop at the planned size has three squares a row"


def test_the_teacher_sees_each_batch_at_one_zoom_and_sometimes_mirrored():
    cfg = runs.shrunk("source_only_dinov2-s_camvid-day-to-dusk")
    with seeded(0):
        model, images = MODELS.build(cfg.model).eval(), torch.randn(2, 3, 56, 84)
    teacher = Teacher(Network(model, range(11)), weighting="confidence", zooms=(0.5, 1, 1.5))

    def seen(size, mirror):
        resized = F.interpolate(images.flip(mirror), size, mode="bilinear")
        logits = sum(model.coarse_logits(model.extract_feat(resized))) / 2
        logits = F.interpolate(logits, size, mode="bilinear").flip(mirror)
        return F.interpolate(logits, (56, 84), mode="bilinear").softmax(1)

    views = [seen(size, mirror) for size in ((28, 42), (56, 84), (84, 126)) for mirror in ([], [3])]
    drawn = set()
    for seed in range(30):
        with seeded(seed):
            labelled = teacher.label(Batch(images=images))
        (number,) = (
            n
            for n, view in enumerate(views)
            if (view.amax(1) - labelled.weights).abs().max() < 1e-6
        )
        assert (labelled.labels == views[number].argmax(1)).float().mean() > 0.999
        drawn.add(number)
    assert len(drawn) == len(views)

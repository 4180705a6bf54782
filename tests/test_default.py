"""The default for one class on a background: its views, its look and its self-training."""

import json
import runpy
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import runs
import tensorrt_support as tensorrt
import torch
from PIL import Image
from sklearn.metrics import cohen_kappa_score
from stand_ins import save

import mmuda
from mmuda import engine
from mmuda.adapting import calibrating, geometry, planner, thresholding, zooming
from mmuda.adapting.recipes import RECIPES
from mmuda.analysis import gallery
from mmuda.datasets.varying import vary_intensity
from mmuda.deploying import Trained
from mmuda.deploying.run_data import RunData
from mmuda.models import DINOv2
from mmuda.reading.images import read_image

NATIVE = RECIPES["segmentation"]["dinov2-s-native"]
TINY = {"model.backbone.width": 64, "model.backbone.depth": 1, "model.neck.in_channels": 64}
TINY |= {"train_dataloader.views": 16}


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


def test_views_recur_so_the_backbone_sees_each_only_a_few_times(monkeypatch):
    passes, frozen_pass = [], DINOv2._frozen_pass

    def counting(backbone, images, grid):
        passes.append(len(images.unique(dim=0)))
        return frozen_pass(backbone, images, grid)

    adapt(bright_target=True, iters=4, baseline=False)
    (config,) = Path("run").glob("*.py")
    options = {"val_dataloader": None, "train_cfg.stage2.guard": None}
    monkeypatch.setattr(DINOv2, "_frozen_pass", counting)
    for bars in (True, False):
        passes.clear()
        engine.train(
            config, work_dir=str(bars), iters=48, cfg_options=options | {"progress_bars": bars}
        )
        assert 3 * 16 < sum(passes) < 4 * 16, (
            "the source, some of it restyled, and two of the target"
        )
    assert runs.same(runs.weights(Path("True"), 48), runs.weights(Path("False"), 48))


@pytest.mark.parametrize("seed", range(8))
def test_varied_intensities_keep_hues_and_which_side_is_brighter(seed):
    pixels = torch.tensor([[0.2, 0.9], [0.1, 0.5], [0.05, 0.2]]).repeat_interleave(40, 1)
    with mmuda.seeding.seeded(seed):
        varied = vary_intensity(pixels[:, None].expand(3, 40, 80))
    dark, bright = varied[..., :30].mean((1, 2)), varied[..., 50:].mean((1, 2))
    assert dark.mean() < bright.mean() and bright[0] > bright[1] > bright[2]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({224: 50, 272: 60, 384: 70, 544: 72, 768: 76}, 768),
        ({224: 50, 272: 60, 384: 70, 544: 72, 768: 75}, 544),
        ({224: 50, 272: 60, 384: 70, 544: 70.3, 768: 90}, 384),
        ({224: 60, 272: 70, 384: 70, 544: 70, 768: 70}, 272),
        (defaultdict(int), 384),
    ],
    ids=[
        "small objects",
        "a little surer",
        "too little gain",
        "equally good and cheaper",
        "nothing found",
    ],
)
def test_the_zoom_climbs_while_that_pays(scores, expected):
    assert zooming.climb((384, 384), lambda size: scores[size[0]])[0] == (expected, expected)


def test_the_expected_iou_is_that_of_masks_drawn_by_the_probabilities():
    seeded = torch.Generator().manual_seed(0)
    chance = torch.rand(300, 300, generator=seeded) ** 3
    truth, mask = torch.bernoulli(chance, generator=seeded).bool(), chance > 0.5
    expected = zooming.expected_iou([torch.stack([1 - chance, chance])], [1])
    assert abs(expected - 100 * (truth & mask).sum() / (truth | mask).sum()) < 0.7


def test_kappa_is_scikit_learns():
    first, second = torch.rand(2, 500, generator=torch.Generator().manual_seed(0)).cumsum(0) > 0.6
    assert 10 < thresholding.kappa(first, second) < 90
    assert thresholding.kappa(first, second) == pytest.approx(
        100 * cohen_kappa_score(first, second)
    )
    assert thresholding.kappa(first & False, second & False) == 0


@pytest.mark.parametrize("bias", [-1, 0, 2, 4])
def test_the_threshold_undoes_a_bias_of_the_logits(bias):
    seeded = torch.Generator().manual_seed(0)
    truth = torch.rand(200_000, generator=seeded) < 0.2
    first, *others = 6 * truth - 3.5 + bias + 1.5 * torch.randn(3, len(truth), generator=seeded)
    agreement = thresholding.agreement_by_threshold(first, others)
    fewest_errors = min(agreement, key=lambda threshold: ((first > threshold) != truth).sum())
    assert thresholding.steadiest_threshold(agreement) == fewest_errors == bias


def test_no_threshold_makes_the_masks_much_larger():
    margins = torch.tensor([9.0] * 10 + [-0.5] * 5 + [-1.5] + [-9] * 50)
    assert min(thresholding.agreement_by_threshold(margins, [margins])) == -1


@pytest.mark.parametrize("kappas", [(90, 80, 70, 60, 50), (70, 75, 80, 80.4, 70), (0, 0, 0, 0, 0)])
def test_the_threshold_stays_with_no_clear_peak(kappas):
    assert thresholding.steadiest_threshold(dict(enumerate(kappas, -2))) == 0


@pytest.fixture
def small_search(monkeypatch):
    monkeypatch.setattr(geometry, "_LEAST_SIDE", 96)
    monkeypatch.setattr(zooming, "_LEAST_SIDE", 32)
    monkeypatch.setitem(RECIPES["segmentation"], "dinov2-s-native", replace(NATIVE, crop=(48, 48)))
    monkeypatch.setattr("mmuda.adapting.concluding.write_report", lambda *_: None)
    return fields(bright_target=True) | dict(iters=6, pretrained="none", cfg_options=TINY)


def test_a_first_stage_that_finds_nothing_does_not_teach(small_search, monkeypatch):
    monkeypatch.setattr(calibrating, "_margins", lambda *_: torch.full((6, 1, 8, 8), -9.0))
    verdict = mmuda.adapt(out="run", baseline=False, **small_search)["verdict"]
    addons = Trained("run").stored("train_cfg").stage2.method.addons
    assert addons.style and not addons.taught
    assert verdict["estimate"]["stability"] == 0


def test_the_zoom_and_threshold_stay_with_the_model_and_not_with_its_baseline(
    small_search, monkeypatch
):
    options = small_search

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(calibrating, "expected_iou", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mmuda.adapt(out="run", **options)
    monkeypatch.setattr(calibrating, "expected_iou", lambda maps, _: 50 * (maps[0].shape[1] == 32))
    monkeypatch.setattr(calibrating, "agreement_by_threshold", lambda *_: {0: 30, 2: 40, 3: 20})
    monkeypatch.setattr("mmuda.assessing.estimating._steadiness", lambda *_: (90, np.ones(6)))
    results = mmuda.adapt(out="run", resume=True, **options)
    assert results["verdict"]["estimate"]["stability"] == 0.4
    sizes = [Trained(run).input_spec.size for run in ("run/iter_4.pth", "run", "run/source_only")]
    assert sizes == [(64, 64), (64, 64), (96, 96)]
    reasons = json.loads(Path("run/plan.json").read_bytes())["reasons"]
    assert "resized to 64×64" in reasons["zoom"] and "probability of 88%" in reasons["threshold"]
    methods = [Trained(run).stored("train_cfg").stage2.method for run in ("run", "run/source_only")]
    assert [*methods[0].teacher.area_offsets] == [0, -2] and "teacher" not in methods[1]
    with_labels = Trained("run").meta["config"]["train_cfg"]
    planner.use_labels(with_labels, "segmentation", 1)
    assert not {"keeps_areas", "area_offsets"} & set(with_labels["stage2"]["method"]["teacher"])
    assert RunData(Trained("run")).source[0]["inputs"].shape == (3, 96, 96)
    (config,) = Path("run").glob("*.py")
    assert engine.train(config, work_dir="again")["metrics"] == results["metrics"]
    assert runs.same(runs.weights(Path("run"), 6), runs.weights(Path("again"), 6))

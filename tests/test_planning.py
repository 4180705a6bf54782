"""The planner's rules, and the configs that plans become."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import ANY

import pytest
import torch
from mmengine.registry import init_default_scope

from mmuda.engine import load_config
from mmuda.io.scaling import Scaling
from mmuda.planner.announcement import write_plan
from mmuda.planner.config import build_config
from mmuda.planner.data.inputs import Inputs
from mmuda.planner.data.profile import DataProfile, DomainProfile
from mmuda.planner.recipes import RECIPES, methods_for
from mmuda.planner.rules import Choices, Hardware, make_plan
from mmuda.planner.training import make_baseline, train_plan
from mmuda.registry import METHODS, MODELS
from mmuda.runs.input_spec import InputSpec

FOUR_BANDS = Scaling("uint16", 4, [1, 2, 3, 4], [0] * 4, [4095] * 4)


def plan(
    task="segmentation",
    size=(360, 480),
    thickness=30,
    scaling=None,
    device="cpu",
    binary=False,
    gigabytes=8,
    **choices,
):
    init_default_scope("mmuda")
    shares = dict(ground=0.8, thing=0.1, other=0.1) if not binary else dict(ground=0.9, thing=0.1)
    widths = dict.fromkeys(shares, thickness) | {"ground": 300}
    domain = DomainProfile([size] * 100, [scaling or Scaling()], shares, widths)
    profile = DataProfile(task, list(shares), dict(source=domain, target=domain))
    masks = dict(source_masks=".", classes="classes.txt") if task == "segmentation" else {}
    inputs = Inputs.of(source=".", target=".", **masks)
    hardware = Hardware(device, gigabytes * 2**30 if device == "cuda" else 0)
    return make_plan(profile, inputs, hardware, Choices(**choices))


def test_the_size_follows_the_targets_shape():
    planned = plan(size=(2000, 500), backbone="dinov2-s")
    assert (planned.views.size, planned.input_spec.size) == ((826, 210), (1120, 280))
    assert plan(size=(50, 50), backbone="dinov2-s").views.size == (98, 98)


@pytest.mark.parametrize(
    ("size", "thickness", "tiles"),
    [
        ((4000, 4000), 4, True),
        ((4000, 4000), 90, False),
        ((360, 480), 2, False),
        ((20000, 20000), 900, True),
    ],
)
def test_tiles_are_planned_where_shrinking_would_lose_the_objects(size, thickness, tiles):
    planned = plan(size=size, thickness=thickness)
    assert (planned.backbone == "unet-r18") == bool(planned.input_spec.windows) == tiles
    assert planned.input_spec.resizes != tiles
    assert ("native resolution" in planned.reasons["size"]) == tiles


def test_one_class_on_a_background_is_enlarged_within_bounds():
    plan_for = partial(plan, binary=True)
    planned = plan_for(size=(200, 200), thickness=8)
    assert planned.backbone == plan_for(size=(400, 400), thickness=90).backbone == "dinov2-s-native"
    assert planned.input_spec.size == planned.views.size == (384, 384)
    assert plan_for(size=(900, 900)).input_spec.size == (640, 640)
    assert plan_for(size=(4000, 4000), thickness=4).backbone == "unet-r18"
    assert plan_for(method="source_only") == replace(plan_for().source_only(), reasons=ANY)


def test_more_classes_get_the_same_recipe_wider_and_longer():
    def sizes(count):
        settings = RECIPES["segmentation"]["dinov2-s-native"].for_classes(count).settings()
        stages = (settings["train_cfg"][name]["iters"] for name in ("stage1", "stage2"))
        return settings["model"]["neck"]["out_channels"], *stages

    assert [*map(sizes, (2, 11, 200))] == [(16, 240, 40), (32, 640, 60), (48, 1040, 80)]
    few, more = plan(binary=True), plan()
    assert few.backbone == more.backbone == "dinov2-s-native"
    assert few.train_cfg["stage1"]["iters"] < more.train_cfg["stage1"]["iters"]


@pytest.mark.parametrize("binary", [True, False])
def test_a_gpu_gets_the_same_segmentor_in_mixed_precision(binary):
    on_cpu, on_cuda = plan(binary=binary), plan(binary=binary, device="cuda")
    assert on_cuda.model == on_cpu.model
    assert on_cuda.train_cfg == on_cpu.train_cfg | {"amp": True}
    assert plan(device="cuda", backbone="r50").train_cfg["micro_batch_size"] == 2
    classifiers = [plan("classification", device=d).backbone for d in ("cpu", "mps", "cuda")]
    assert classifiers == ["dinov2-s", "dinov2-s", "dinov2-b"]


@pytest.mark.parametrize(("gigabytes", "batch"), [(4, 4), (11, 8), (16, 12), (80, 16)])
def test_the_default_segmentors_batch_grows_with_the_gpus_memory(gigabytes, batch):
    def batches(**choices):
        cfg = plan(device="cuda", gigabytes=gigabytes, **choices).train_cfg
        return {cfg[stage]["batch_size"] for stage in ("stage1", "stage2")}

    assert batches() == batches(method="source_only") == {batch}
    assert batches(batch_size=2) == {2}
    assert batches(backbone="unet-r18") == {4}


def test_the_base_backbone_trains_as_the_default_does():
    small, base = plan(), plan(backbone="dinov2-b")
    assert (base.train_cfg, base.optim_wrapper) == (small.train_cfg, small.optim_wrapper)
    assert base.model["pretrained"] == "facebook/dinov2-base"
    with torch.device("meta"):
        model = MODELS.build(base.model | {"pretrained": None}).eval()
        assert model(torch.empty(1, 3, 64, 64), mode="tensor").shape[:2] == (1, 3)


def test_only_a_gpu_gets_workers_and_they_fit_the_cores():
    assert [Hardware("cuda", cores=cores).workers for cores in (1, 4, 64)] == [0, 1, 4]
    assert Hardware("cpu", cores=64).workers == 0


@pytest.mark.parametrize("task", RECIPES)
def test_every_method_on_offer_has_the_plans_own_baseline(task, monkeypatch):
    assert {"bcdm", "alda", "mic"} <= set(methods_for(task))
    trained = []

    def train(cfg, **_):
        trained.append(cfg.to_dict())
        return {"overrides": {}}

    monkeypatch.setattr("mmuda.engine.train", train)
    options = dict(seed=3, cfg_options={"train_cfg.stage2.lr_mult": 0.123})
    for method in methods_for(task):
        planned, out = replace(plan(task, method=method), options=options), Path(method)
        shown = write_plan(planned, out)
        train_plan(planned, out)
        make_baseline(planned, out, None)
        run, baseline = trained[-2:]
        assert shown["train_cfg"] == run["train_cfg"]
        assert shown["baseline"]["train_cfg"] == baseline["train_cfg"]
        own, equal = (cfg["train_cfg"].pop("stage2") for cfg in (run, baseline))
        assert METHODS.build(own["method"]).name == method
        assert equal["method"]["type"] == "SourceOnly"
        assert equal["method"].get("iou_weight") == run["train_cfg"]["stage1"]["method"].get(
            "iou_weight"
        )
        assert {**own, "method": None, "guard": None} == {**equal, "method": None}
        assert (equal["lr_mult"], baseline["randomness"]["seed"]) == (0.123, 3)
        for cfg in (run, baseline):
            parts = cfg["optim_wrapper"].pop("parts", {})
            cfg["parts"] = [parts.get("backbone"), parts.get("heads")]
        assert baseline == run


def test_a_method_gets_what_it_needs():
    assert plan("classification", method="afn").model["bottleneck"]["type"] == "AFNBottleneck"
    assert plan(method="dacs", tile=(64, 64)).views.pad and not plan(tile=(64, 64)).views.pad


@pytest.mark.parametrize("scaling", [None, FOUR_BANDS])
@pytest.mark.parametrize(
    ("task", "backbone"),
    [(task, name) for task in RECIPES for name in RECIPES[task] if name != "r101"],
)
def test_the_config_amounts_to_the_plans_input_spec(task, backbone, scaling):
    planned = plan(task, backbone=backbone, scaling=scaling)
    cfg = build_config(planned)
    assert not any(name in cfg.pretty_text for name in ("CamVid", "GTA5", "Office"))
    if backbone.startswith("dinov2"):
        cfg.model.backbone.update(depth=1, trained_blocks=0, adapter_rank=0, out_blocks=[-1])
    model = MODELS.build(cfg.model)
    assert InputSpec.of_run(model, cfg, cfg.test_pipeline) == planned.input_spec
    assert InputSpec.from_dict(planned.input_spec.to_dict()) == planned.input_spec


@pytest.mark.parametrize(
    ("task", "backbone", "config"),
    [
        ("segmentation", "r18", "bcdm_r18_camvid-day-to-dusk_jitter"),
        ("classification", "dinov2-s", "default_dinov2-s_amazon-to-webcam"),
        ("classification", "dinov2-b", "default_dinov2-b_amazon-to-webcam"),
        ("classification", "r18", "bcdm_r18_amazon-to-webcam"),
    ],
)
def test_recipes_train_as_the_configs_that_measured_them(task, backbone, config):
    planned, measured = plan(task, backbone=backbone), load_config(config).to_dict()
    for cfg in (planned.train_cfg, measured["train_cfg"]):
        cfg["stage2"].pop("guard", None)
    assert planned.train_cfg == measured["train_cfg"]
    assert planned.optim_wrapper == measured["optim_wrapper"]
    assert planned.model["pretrained"] == measured["model"]["pretrained"]

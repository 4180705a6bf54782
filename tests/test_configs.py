import inspect
import re
import tomllib
from functools import partial
from pathlib import Path

import pytest
import runs
import torch
from mmengine import DefaultScope

from mmuda import engine
from mmuda.engine.config import (
    configs_folder,
    load_config,
    rescale_iters,
    shipped_configs,
    stage_configs,
)
from mmuda.engine.options import resolve_config
from mmuda.engine.pairs import all_pairs, pair_of
from mmuda.engine.stage import Stage
from mmuda.methods.source_only import supervised_arguments
from mmuda.registry import METHODS, MODELS, SCHEDULES
from mmuda.utils.errors import UserError

CONFIGS = shipped_configs()
PAPERS = [
    n for n in CONFIGS if re.fullmatch(r"(bcdm|alda)_[^_]+_[^_]+(_jitter|_full|_short|_adamw)?", n)
]
EQUAL = [n for n in CONFIGS if not n.endswith("_paper")]  # The others are their authors' recipes.
COMBINED = [n for n in EQUAL if re.match("fda|dacs|daformer|mic|default", n)]
RIVALS = [
    n for n in EQUAL if n not in COMBINED and not re.match("source_|oracle|bcdm|alda|hrda", n)
]


def kind_of(name):
    """Configs of one kind differ only in their sizes and settings, or in the method's data."""
    cfg, method = load_config(name), CONFIGS[name].parent.name
    loaders = [cfg.train_dataloader[role] for role in ("source", "target")]
    data = [loader.dataset.type for loader in loaders] if method == "source_only" else []
    return method, cfg.model.type, cfg.model.backbone.type, *data


TRAINED = sorted({kind_of(name): name for name in sorted(CONFIGS, reverse=True)}.values())


@pytest.mark.parametrize("name", TRAINED)
def test_each_method_trains_each_network_and_scores_it(root, name):
    options = {"default_hooks.checkpoint.interval": 1, "default_hooks.checkpoint.max_keep_ckpts": 0}
    cfg = runs.shrunk(name)
    results = engine.train(cfg, data_root=root, iters=3, work_dir="run", cfg_options=options)
    assert results["method"] == CONFIGS[name].parent.name
    assert not runs.same(*(runs.weights(Path("run"), number) for number in (2, 3)))
    assert results["metrics"]["per_class"] and not results["whole_data"]


def test_every_stage_of_every_config_builds():
    for cfg in map(load_config, CONFIGS):
        for stage in stage_configs(cfg.train_cfg).values():
            assert stage.keys() <= inspect.signature(Stage).parameters.keys(), cfg.filename
            assert METHODS.build(stage.method).name, cfg.filename
            assert not stage.get("schedule") or SCHEDULES.build(stage.schedule)(0.5) > 0


def test_every_network_builds_at_its_full_size(monkeypatch):
    monkeypatch.setattr(torch, "linspace", partial(torch.linspace, device="cpu"))  # MiT reads it
    models = [load_config(name, {"model.pretrained": None}).model for name in CONFIGS]
    for model in {repr(model): model for model in models}.values():
        with DefaultScope.overwrite_default_scope("mmuda"), torch.device("meta"):
            built = MODELS.build(model).eval()
            shape = {"LeNet": (1, 28, 28), "SVHNNet": (3, 32, 32)}.get(model.backbone.type)
            images = torch.empty(2, *shape or (3, 64, 64))
            if model.type == "TwoScaleSegmentor":  # Its windows need real values.
                scores = built.attention_head(built.backbone(images))
            else:
                scores = built(images, mode="tensor")
        assert scores.shape[:2] == (2, built.num_classes)


@pytest.mark.parametrize("method", ["source_only", "alda", "bcdm"])
@pytest.mark.parametrize(
    ("benchmark", "pairs"),
    [
        ("r50_amazon-to-webcam", 6),
        ("r50_art-to-clipart", 12),
        ("r50_imagenet-to-pascal", 6),
        ("r50_synthetic-to-real", 1),
        ("r101_synthetic-to-real", 1),
        ("r50_clipart-to-infograph", 30),
        ("r101_clipart-to-infograph", 30),
    ],
)
def test_every_pair_of_the_papers_is_one_flag_away(method, benchmark, pairs):
    cfg = load_config(f"{method}_{benchmark}")
    assert len(all_pairs(cfg)) == pairs
    last = resolve_config(cfg, pair=all_pairs(cfg)[-1])
    assert pair_of(last) == all_pairs(cfg)[-1]
    assert last.test_dataloader.dataset.domain == last.train_dataloader.target.dataset.domain


def test_a_pair_brings_its_own_options_unless_the_user_gives_them():
    def lr(**arguments):
        return resolve_config("alda_r50_amazon-to-webcam", **arguments).optim_wrapper.optimizer.lr

    assert [lr(), lr(pair="A-to-D"), lr(pair="dslr-to-amazon")] == [1e-3, 3e-4, 1e-3]
    assert lr(pair="A-to-D", cfg_options={"optim_wrapper.optimizer.lr": 0.1}) == 0.1
    with pytest.raises(UserError, match="no domain 'phone', only amazon, dslr, webcam"):
        lr(pair="amazon-to-phone")


def test_published_figures_belong_to_configs_and_their_pairs():
    for entry in tomllib.loads((configs_folder() / "published.toml").read_text("utf-8"))["figures"]:
        assert set(entry["configs"]) <= set(CONFIGS)
        if isinstance(entry["scores"], dict):
            assert set(entry["scores"]) <= set(all_pairs(load_config(entry["configs"][0])))


def test_the_released_digit_schedule_halves_at_every_sixth_epoch():
    schedule = SCHEDULES.build(
        load_config("alda_lenet_usps-to-mnist_full").train_cfg.stage2.schedule
    )
    for epoch in range(3, 51):
        for step in (0, 936):
            assert schedule(((epoch - 3) * 937 + step) / (48 * 937)) == 0.5 ** (epoch // 6)


@pytest.mark.parametrize("name", PAPERS + RIVALS)
def test_the_baseline_differs_only_in_its_method(name):
    adapted = load_config(name).to_dict()
    twin = name.replace(CONFIGS[name].parent.name, "source_only", 1)
    twin = re.sub("_(entropy|swd|cdd|multi-level)$", "", twin)
    if not name.startswith("alda") and f"{twin}_bcdm-recipe" in CONFIGS:
        twin += "_bcdm-recipe"
    baseline = load_config(twin).to_dict()
    if name.startswith("adda"):  # These two differ as their READMEs say.
        stage = baseline["train_cfg"]["stage2"]
        stage["lr_mult"] = stage.get("lr_mult", 1) / 10
    if name.startswith("afn"):
        baseline["model"]["bottleneck"] = dict(type="AFNBottleneck", out_channels=1000)
    for cfg in (adapted, baseline):
        parts = cfg["optim_wrapper"].pop("parts", {})
        cfg["parts"] = [parts.get("backbone"), parts.get("heads")]
        if name.endswith("multi-level") or name.startswith("can"):
            cfg["model"]["backbone"]["out_indices"] = cfg["model"]["backbone"]["out_indices"][-1]
        if re.match("(adda|tat|cbst)_r50", name):  # they need a first stage
            cfg["iters"] = sum(cfg["train_cfg"][s].pop("iters") for s in ("stage1", "stage2"))
    ours, theirs = (cfg["train_cfg"]["stage2"].pop("method") for cfg in (adapted, baseline))
    assert {key: adapted[key] for key in baseline} == baseline
    assert supervised_arguments(ours) == supervised_arguments(theirs)
    assert METHODS.build(ours).name == CONFIGS[name].parent.name


def test_the_reduced_headline_run_has_the_headline_recipe():
    reduced, headline = (
        load_config(f"bcdm_{name}")
        for name in ("r50_camvid-day-to-dusk", "r101_gta5-to-cityscapes")
    )
    for stage in ("stage1", "stage2"):
        headline.train_cfg[stage].update(iters=reduced.train_cfg[stage].iters, batch_size=2)
    headline.model.backbone.depth, headline.model.decode_head.num_classes = 50, 11
    headline.model.pretrained = reduced.model.pretrained
    for key in ("model", "optim_wrapper", "train_cfg"):
        assert reduced[key] == headline[key]


@pytest.mark.parametrize("name", COMBINED)
def test_a_combined_method_has_an_equal_baseline(name):
    twin = "source_only_" + name.partition("_")[2]
    twin = next((twin + end for end in ("_512px", "_jitter") if twin + end in CONFIGS), twin)
    adapted, baseline = (load_config(config).to_dict() for config in (name, twin))
    method = adapted["train_cfg"]["stage2"]["method"]
    adapted["train_cfg"]["stage2"]["method"] = method.get("host", dict(type="SourceOnly"))
    adapted["train_cfg"]["stage2"].pop("guard", None)
    assert {key: adapted[key] for key in baseline} == baseline


@pytest.mark.parametrize(
    "name", [name for name in PAPERS if re.match("bcdm_r101.*(city|acdc)", name)]
)
def test_the_benchmarks_keep_the_papers_loss(name):
    method = load_config(name).train_cfg.stage2.method
    assert method == dict(type="BCDM", alpha=0.01, beta=0.01, k=4, temperature=1.8)


@pytest.mark.parametrize(
    ("total", "stages"), [(1, [0, 1]), (2, [1, 1]), (3, [1, 2]), (600, [200, 400])]
)
def test_iters_rescales_the_stages(total, stages):
    cfg = load_config("bcdm_r101_gta5-to-cityscapes")
    rescale_iters(cfg, total)
    assert [cfg.train_cfg.stage1.iters, cfg.train_cfg.stage2.iters] == stages


def test_a_mistyped_name_gets_a_hint():
    with pytest.raises(UserError, match="Did you mean bcdm_r18_camvid-day-to-dusk"):
        load_config("configs/bcdm/bcdm_r18_camvid-day-dusk.py")

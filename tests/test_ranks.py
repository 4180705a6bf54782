"""Several ranks, as real processes on gloo."""

import copy
import shutil
import signal
from pathlib import Path

import jobs
import pytest
import runs
import timm
import torch
from PIL import Image
from runs import same, tiny, weights

from mmuda import engine
from mmuda.datasets.demo_scenes import write_scenes
from mmuda.engine.exchange import with_fitting_norms
from mmuda.utils.errors import UserError

BCDM = dict(type="BCDM", alpha=0.5, beta=0.2, k=2)
ALDA = dict(type="ALDA", threshold=0.17, hidden=8, dropout=0, target_weight=1)


def adapting(root, method, **options):
    """Three iterations of SGD with frozen BN."""
    cfg = tiny(root, **options)
    cfg.optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.02, momentum=0.9))
    cfg.train_cfg.stage1.iters = 0
    cfg.train_cfg.stage2.method = method
    return cfg


def flat(folder, iteration):
    checkpoint = torch.load(Path(folder, f"iter_{iteration}.pth"), weights_only=True)
    state = checkpoint["state_dict"] | checkpoint["training"]["method"]
    return {key: value.double().flatten() for key, value in state.items()}


def assert_same_updates(cfg, *options):
    """Each tensor is within 0.1% of the distance that it moves in the last two iterations."""
    cfg.default_hooks.checkpoint.interval = 1
    if cfg.train_cfg.stage2.method.type == "ALDA":  # rounding can tip a cell over its threshold
        cfg.custom_hooks = [dict(type="Float64")]
    one = jobs.train(cfg, "one")
    jobs.train(cfg, "two", *options, ranks=2).ends()
    one.ends()
    start, alone, shared = flat("one", 1), flat("one", 3), flat("two", 3)
    assert sum(not start[key].equal(alone[key]) for key in start) > 10
    for key in start:
        assert (shared[key] - alone[key]).norm() <= 1e-3 * (alone[key] - start[key]).norm(), key


@pytest.fixture
def uneven_root(tmp_path):
    """Masks with very different numbers of labelled pixels."""
    write_scenes(tmp_path, {("clear", "train"): 6, ("hazy", "train"): 6, ("hazy", "val"): 3})
    for number, path in enumerate(sorted(tmp_path.glob("*/clear/train/labels/*"))):
        mask = Image.open(path)
        mask.paste(255, (0, 0, mask.width * number // 5, mask.height))
        mask.save(path)
    return tmp_path


@pytest.mark.parametrize("micro_batches", [False, True])
@pytest.mark.parametrize("method", [BCDM, ALDA | dict(class_thresholds=True)], ids=["bcdm", "alda"])
def test_two_ranks_make_the_updates_of_one(uneven_root, method, micro_batches):
    options = ["--cfg-options", "train_cfg.micro_batch_size=1"] if micro_batches else []
    assert_same_updates(adapting(uneven_root, method), *options)
    assert (jobs.results("two")["ranks"], jobs.results("one")["ranks"]) == (2, 1)
    assert jobs.results("two")["global_batch"] == {"stage2": 4}


@pytest.mark.parametrize("method", [BCDM, ALDA], ids=["bcdm", "alda"])
def test_class_weights_count_the_pixels_of_all_ranks(root, method):
    assert_same_updates(adapting(root, method | dict(class_weight_power=0.8)))


def test_a_rank_with_no_kept_sample_holds_up_no_other(uneven_root):
    for path in sorted(uneven_root.glob("*/hazy/train/images/*"))[1:]:
        Image.new("RGB", Image.open(path).size).save(path)
    assert_same_updates(adapting(uneven_root, dict(type="Choosy")))


def test_an_update_exchanges_only_the_parts_that_it_moves(root):
    cfg = adapting(root, BCDM, custom_hooks=[dict(type="Traffic")])
    jobs.train(cfg, "run", "--iters", 1, ranks=2).ends()
    state = weights(Path("run"), 1)
    heads = sum(value.numel() for key, value in state.items() if "_head." in key)
    backbone = sum(v.numel() for k, v in state.items() if "backbone" in k and v.ndim == 4)
    sizes = [backbone + heads, heads, backbone, backbone]
    assert Path("traffic.txt").read_text().splitlines() == [f"{size} 1" for size in sizes]
    first, second = (state[f"{head}_head.branches.0.weight"] for head in ("decode", "second"))
    assert (first - second).norm() > first.norm()


def test_a_rank_count_that_does_not_divide_the_batch_is_refused(root):
    cfg = tiny(root, **{"train_cfg.stage1.batch_size": 9, "train_cfg.stage2.batch_size": 6})
    assert "These rank counts fit: 1, 3." in jobs.train(cfg, "run", ranks=2).ends(2, 2).text


@pytest.mark.parametrize(("kind", "status"), [("fail", 1), ("die", -signal.SIGKILL)])
def test_a_rank_that_dies_ends_the_job(root, kind, status):
    cfg = tiny(root, custom_hooks=[dict(type="Mishap", kind=kind, iteration=3, rank=1)])
    survivor, failed = (
        p.read_text() for p in jobs.train(cfg, "run", ranks=2).ends(1, status).outputs
    )
    assert "Another rank has ended" in survivor
    assert "Traceback" not in survivor
    assert ("this rank's own error" in failed) == (kind == "fail")
    assert not Path("run/results.json").exists()


@pytest.mark.parametrize("ranks", [3, 5])
def test_each_of_four_images_is_scored_once(root, ranks):
    cfg = tiny(root)
    folder = runs.train(root, cfg)
    engine.test(cfg, folder, out="alone")
    arguments = (jobs.config_file(cfg), folder, "--work-dir", "scored", "--out", "shared")
    jobs.Job("test", *arguments, ranks=ranks).ends()
    assert jobs.results("scored")["metrics"] == jobs.results(folder)["metrics"]
    masks = [
        {p.name: p.read_bytes() for p in Path(out).glob("*.png")} for out in ("alone", "shared")
    ]
    assert masks[0] == masks[1] and len(masks[0]) == 4


def test_a_classifiers_predictions_are_gathered_in_order(root):
    cfg = runs.shrunk("alda_r50_amazon-to-webcam")
    cfg.data_root = str(root)
    jobs.train(cfg, "run", "--iters", 2, ranks=2).ends()
    alone = engine.test(cfg, "run", out="alone")
    assert alone["metrics"] == jobs.results("run")["metrics"]
    tables = [Path("alone/predictions.csv").read_text().splitlines()]
    ranks = next(count for count in (2, 3, 4, 5) if (len(tables[0]) - 1) % count)
    jobs.Job("test", jobs.config_file(cfg), "run", "--out", "shared", ranks=ranks).ends()
    tables.append(Path("shared/predictions.csv").read_text().splitlines())
    first, second = ([row.rpartition(",")[0] for row in table] for table in tables)
    assert first == second


def test_one_rank_reads_the_masks_for_longer_than_the_timeout(root):
    cfg = tiny(root, custom_hooks=[dict(type="SlowMasks", seconds=12)])
    cfg.train_cfg.stage1.iters = 0
    cfg.train_dataloader.source.sampler.type = "ClassBalancedSampler"
    cfg.env_cfg.dist_cfg = dict(timeout=10)
    jobs.train(cfg, "run", ranks=2).ends()
    assert [path.name for path in Path().glob("masks_read_by_*")] == ["masks_read_by_0"]


def test_ranks_agree_where_to_stop_and_resume_exactly(root):
    """With live BN, dropout and a tally, and a signal to one rank alone."""
    cfg = tiny(root, **{"model.backbone.norm_eval": False})
    cfg.train_cfg.stage2.method = dict(type="ALDA", hidden=8, class_thresholds=True)
    jobs.train(cfg, "unbroken", ranks=2).ends()
    stopping = copy.deepcopy(cfg)
    stopping.custom_hooks = [dict(type="Mishap", kind="pause", iteration=4, rank=1)]
    job = jobs.train(stopping, "run", ranks=2)
    job.wait_for("paused")
    job.signal(signal.SIGTERM, rank=1)
    Path("paused").unlink()
    assert job.ends(143, 143).text.count("Iteration 4 of 6 is saved") == 2
    jobs.train(cfg, "run", "--resume", ranks=2).ends()
    assert same(flat("run", 6), flat("unbroken", 6))


@pytest.mark.parametrize(("before", "after"), [(1, 2), (2, 1)])
def test_resuming_with_another_rank_count(root, before, after):
    cfg = adapting(root, BCDM, **{"default_hooks.checkpoint.interval": 1})
    jobs.train(cfg, "unbroken", ranks=before).ends()
    Path("run").mkdir()
    shutil.copy("unbroken/iter_1.pth", "run")
    jobs.train(cfg, "run", "--resume", ranks=after).ends()
    start, wanted, found = (
        torch.cat(list(flat(*place).values()))
        for place in [("run", 1), ("unbroken", 3), ("run", 3)]
    )
    assert (found - wanted).norm() < 1e-3 * (wanted - start).norm()
    assert jobs.results("run")["ranks"] == after


def test_only_bn_that_trains_is_synchronised(root):
    def count(model):
        return sum(isinstance(module, torch.nn.SyncBatchNorm) for module in model.modules())

    frozen = engine.UDARunner.from_cfg(tiny(root, work_dir="run")).model
    assert count(with_fitting_norms(frozen, synchronised=True)) == 0

    live, images = timm.create_model("test_efficientnet"), torch.randn(2, 3, 32, 32)
    before = live.eval()(images)
    synchronised = with_fitting_norms(live, synchronised=True)
    assert count(synchronised) > 5
    torch.testing.assert_close(synchronised.eval()(images), before)


@pytest.mark.parametrize(
    ("method", "shared"),
    [
        (dict(type="TENT"), True),
        (dict(type="SHOT"), True),
        (dict(type="Combined", host=dict(type="TENT")), True),
        (dict(type="MinEnt"), False),
    ],
)
def test_frozen_bn_that_a_method_trains_is_synchronised(root, monkeypatch, method, shared):
    def as_on_gpus(module, _, *rest):
        return with_fitting_norms(module, True, *rest)

    monkeypatch.setattr("mmuda.engine.runner.with_fitting_norms", as_on_gpus)
    cfg = runs.shrunk("source_only_r50_amazon-to-webcam")
    cfg.update(data_root=str(root), work_dir="run")
    cfg.model.backbone.norm_eval = True
    cfg.train_cfg.stage2.method = method
    model = engine.UDARunner.from_cfg(cfg).train_loop.runner.model
    norms = [m for m in model.modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)]
    assert {isinstance(norm, torch.nn.SyncBatchNorm) for norm in norms} == {shared}
    assert not any(norm.training for norm in norms)


def test_a_launcher_with_no_ranks_is_a_clear_mistake(root):
    with pytest.raises(UserError, match="SLURM_PROCID is not set"):
        runs.train(root, launcher="slurm")

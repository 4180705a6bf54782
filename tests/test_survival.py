"""Runs that are killed, stopped, short of room or given bad files."""

import multiprocessing
import os
import shutil
import signal
from itertools import pairwise
from pathlib import Path

import faults  # noqa: F401
import jobs
import pytest
import torch
from PIL import Image
from runs import same, tiny, weights

from mmuda import engine
from mmuda.datasets.stream import Stream
from mmuda.losses import Term
from mmuda.methods import SourceOnly, Update
from mmuda.registry import METHODS
from mmuda.utils.errors import DivergedError, UserError

WORKERS = {"train_dataloader.num_workers": 1}


def stateful(root, *mishap, **options):
    """3 + 3 iterations with everything that has state: Adam, live BN, dropout and a tally."""
    cfg = tiny(root, **{"model.backbone.norm_eval": False} | options)
    cfg.train_cfg.stage2.method = dict(type="ALDA", hidden=8, class_thresholds=True)
    cfg.train_dataloader.source.sampler.type = "ClassBalancedSampler"
    cfg.train_dataloader.source.sampler.block_size = 10
    cfg.default_hooks.checkpoint.interval = 2
    if mishap:
        cfg.custom_hooks = [dict(type="Mishap", kind=mishap[0], iteration=mishap[1])]
    return cfg


def final_state(folder):
    checkpoint = torch.load(Path(folder, "iter_6.pth"), weights_only=True)
    return checkpoint["state_dict"] | checkpoint["training"]["method"]


@pytest.fixture(scope="module")
def unbroken(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("XDG_CACHE_HOME", str(folder))
        jobs.train(stateful(root), "run").ends()
    return folder / "run"


def checkpoints(folder):
    return sorted(path.name for path in Path(folder).glob("*iter_*"))


def test_kills_in_both_stages_and_during_a_save_change_nothing(root, unbroken):
    texts = []
    for mishap in [("die", 2), ("die", 3), ("die_saving", 4), ("die", 5), ("die_saving", 6)]:
        job = jobs.train(stateful(root, *mishap, **WORKERS), "run", "--resume")
        texts.append(job.ends(-signal.SIGKILL).text)  # its workers live on, and hold no lock
    assert ["starting afresh" in text for text in texts] == [True, True, False, False, False]
    assert checkpoints("run")[0].endswith(".partial")
    jobs.train(stateful(root), "run", "--resume").ends()
    assert same(final_state("run"), final_state(unbroken))
    assert checkpoints("run") == ["iter_2.pth", "iter_4.pth", "iter_6.pth"]
    assert jobs.results("run")["metrics"] == jobs.results(unbroken)["metrics"]


@pytest.mark.parametrize(
    ("number", "moment", "saved"),
    [(signal.SIGTERM, 1, 1), (signal.SIGINT, 3, 3), (signal.SIGTERM, "validation", 6)],
)
def test_a_signal_to_the_process_group_saves_and_stops(root, unbroken, number, moment, saved):
    cfg = stateful(root, "pause", moment, **WORKERS)
    cfg.val_dataloader.update(num_workers=1, batch_size=1)
    job = jobs.train(cfg, "run")
    job.wait_for("paused")
    job.signal(number)
    Path("paused").unlink()
    assert f"Iteration {saved} of 6 is saved" in job.ends(128 + number).text
    assert "Traceback" not in job.text
    assert checkpoints("run")[-1] == f"iter_{saved}.pth"
    assert not Path("run/results.json").exists()
    jobs.train(stateful(root), "run", "--resume").ends()
    assert same(final_state("run"), final_state(unbroken))
    assert jobs.results("run")["iterations"] == 6


def test_workers_do_not_keep_a_failed_run_alive(root):
    assert "own error" in jobs.train(stateful(root, "fail", 4, **WORKERS), "run").ends(1).text


def test_a_stopped_sweep_lets_its_run_save(root):
    cfg = stateful(root, "pause", 3, custom_imports=dict(imports=["faults"]))
    job = jobs.Job("sweep", jobs.config_file(cfg), "--seeds", 0, 1, "--work-dir", "sweep")
    job.wait_for("paused")
    job.signal(signal.SIGINT)
    Path("paused").unlink()
    job.ends(130)
    assert [path.name for path in Path("sweep").rglob("iter_[3-6].pth")] == ["iter_3.pth"]


def test_two_runs_cannot_share_a_folder(root):
    job = jobs.train(stateful(root, "pause", 1), "run")
    job.wait_for("paused")
    for resume in (False, True):
        with pytest.raises(UserError, match=f"in use by process {job.processes[0].pid}"):
            engine.train(stateful(root), work_dir="run", resume=resume)
    job.kill()
    job.ends(-signal.SIGKILL)
    assert engine.train(stateful(root), work_dir="run")["iterations"] == 6


def test_a_full_disk_leaves_the_last_good_checkpoint(root, unbroken):
    Path("run").mkdir()
    good = Path(shutil.copy(unbroken / "iter_2.pth", "run"))
    cfg = stateful(root, **{"default_hooks.checkpoint.max_keep_ckpts": 1})
    job = jobs.train(cfg, "run", "--resume", file_limit=good.stat().st_size // 2).ends(2)
    assert "no room to write" in job.text
    assert "Traceback" not in job.text
    assert checkpoints("run") == ["iter_2.pth"]
    jobs.train(cfg, "run", "--resume").ends()
    assert same(final_state("run"), final_state(unbroken))
    assert checkpoints("run") == ["iter_6.pth"]


DAMAGE = {
    "cut short": lambda content: content[: len(content) // 2],
    "empty": lambda content: b"",
    "one bit": lambda content: content[:99_999] + bytes([content[99_999] ^ 1]) + content[100_000:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(root, unbroken, damage):
    Path("run").mkdir()
    Path("run/iter_4.pth").write_bytes(DAMAGE[damage]((unbroken / "iter_4.pth").read_bytes()))
    with pytest.raises(UserError, match=r"Every checkpoint in .* is damaged"):
        engine.train(stateful(root), work_dir="run", resume=True)
    shutil.copy(unbroken / "iter_2.pth", "run")
    text = jobs.train(stateful(root), "run", "--resume").ends().text
    assert any("WARNING" in line and "iter_4.pth is damaged" in line for line in text.splitlines())
    assert same(final_state("run"), final_state(unbroken))
    assert "iter_4.pth.damaged" in checkpoints("run")


def test_resuming_a_finished_run_changes_nothing(root, unbroken):
    shutil.copytree(unbroken, "run")
    files = [*Path("run").glob("*.pth"), Path("run/results.json")]
    before = [os.stat(path).st_mtime_ns for path in files]
    assert engine.train(stateful(root), work_dir="run", resume=True) == jobs.results(unbroken)
    assert [os.stat(path).st_mtime_ns for path in files] == before


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"model.backbone.depth": 34}, r"model\.backbone\.depth: was 18, is 34"),
        ({"train_cfg.stage2.method": dict(_delete_=True, type="BCDM")}, "was ALDA, is BCDM"),
        ({}, "first differ at class 6: lorry against"),
    ],
)
def test_resuming_as_something_else_shows_the_difference(root, unbroken, options, difference):
    checkpoint = torch.load(unbroken / "iter_4.pth", weights_only=True)
    checkpoint["meta"]["classes"][6] = "lorry"
    Path("run").mkdir()
    torch.save(checkpoint, "run/iter_4.pth")
    with pytest.raises(UserError, match=difference):
        engine.train(stateful(root), work_dir="run", resume=True, cfg_options=options)


def test_resuming_reads_no_earlier_batch(root, unbroken, monkeypatch):
    checkpoint = torch.load(unbroken / "iter_4.pth", weights_only=True)
    checkpoint["meta"]["config"]["train_cfg"]["stage2"]["iters"] = 29_998
    checkpoint["meta"]["iteration"] = 30_000
    Path("run").mkdir()
    torch.save(checkpoint, "run/iter_30000.pth")
    positions, read = [], Stream.__getitem__
    monkeypatch.setattr(Stream, "__getitem__", lambda s, at: positions.append(at) or read(s, at))
    engine.train(stateful(root, **{"train_cfg.stage2.iters": 29_998}), work_dir="run", resume=True)
    probes, batch = [0] * 3, list(range(4 * 29_997, 4 * 29_998))
    assert positions == probes + batch + batch


@METHODS.register_module()
class Spiky(SourceOnly):
    """Its second update has a finite loss whose gradient is too large in `extra` alone."""

    def build(self, net):
        self.extra = torch.nn.Linear(1, 1, bias=False)

    def updates(self, net, progress):
        def loss(batch):
            weight = self.extra.weight.sum()
            size = 1e38 if progress == 1 / 4 else 1
            return self.source_loss(net, batch) | {"x": Term((weight - weight.detach()) * size, 1)}

        yield Update("spiky", ("backbone", "heads", "extra"), loss)


def spiky(root, **options):
    cfg = tiny(root, **{"default_hooks.checkpoint": dict(interval=1, max_keep_ckpts=-1)} | options)
    cfg.train_cfg.stage1.iters = 0
    cfg.train_cfg.stage2 = dict(iters=4, batch_size=1, method=dict(type="Spiky"))
    return cfg


def test_a_float16_overflow_skips_its_update_and_the_scaler_resumes(root):
    cfg = spiky(root, **{"train_cfg.amp": "float16"})
    assert engine.train(cfg, work_dir="run")["precision"] == "float16"
    steps = [weights(Path("run"), iteration) for iteration in (1, 2, 3, 4)]
    assert [same(a, b) for a, b in pairwise(steps)] == [True, False, False]
    Path("again").mkdir()
    shutil.copy("run/iter_2.pth", "again")
    engine.train(cfg, work_dir="again", resume=True)
    resumed = torch.load("again/iter_4.pth", weights_only=True)
    assert resumed["training"]["scaler"]["scale"] == 2**15
    assert same(resumed["state_dict"], steps[-1])


def test_float16_makes_float32s_update(root):
    cfg = tiny(root, **{"default_hooks.checkpoint": dict(interval=1, max_keep_ckpts=-1)})
    cfg.optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.01), clip_grad=dict(max_norm=100))
    for amp in (False, "float16"):
        options = {"train_cfg.amp": amp}
        engine.train(cfg, work_dir=str(amp), iters=2, batch_size=1, cfg_options=options)
    start, full, half = (
        torch.cat([value.flatten() for value in weights(Path(folder), iteration).values()])
        for folder, iteration in [("False", 1), ("False", 2), ("float16", 2)]
    )
    assert 0 < (half - full).norm() < 0.05 * (full - start).norm()


def test_a_poisoned_optimiser_is_not_saved(root):
    with pytest.raises(DivergedError, match="not finite at iteration 2"):
        engine.train(spiky(root), work_dir="run")
    assert checkpoints("run") == ["iter_1.pth"]


def test_all_ranks_stop_on_a_loss_that_is_not_finite(root):
    job = jobs.train(tiny(root, **{"optim_wrapper.optimizer.lr": 1e30}), "run", ranks=2).ends(1, 1)
    assert job.text.count("at iteration 2 (stage1)") == job.text.count("source.loss_src is") == 2
    assert not checkpoints("run")


@pytest.mark.parametrize("loader", ["LoadImage", "LoadImageFromFile"])
@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_an_unreadable_training_image_is_named(root, tmp_path, loader, suffix):
    shutil.copytree(root / "demo_streets", tmp_path / "demo_streets")
    image = sorted(tmp_path.glob("demo_streets/hazy/train/images/*"))[3]
    Image.open(image).save(whole := f"whole{suffix}")
    image.write_bytes(Path(whole).read_bytes()[: Path(whole).stat().st_size * 3 // 4])
    cfg = tiny(tmp_path, **WORKERS)
    cfg.train_dataloader.target.dataset.pipeline[0].type = loader
    others = set(multiprocessing.active_children())
    with pytest.raises(UserError, match=image.name) as kept:
        engine.train(cfg, work_dir="run")
    assert set(multiprocessing.active_children()) <= others, f"workers outlive {kept}"

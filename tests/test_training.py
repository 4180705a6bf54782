import json
import shutil

import pytest
import runs
import stand_ins
import torch
from mmengine import Config
from mmengine.runner import Runner
from runs import same, train, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mmuda import engine
from mmuda.engine.hooks.method_steps import MethodStepsHook
from mmuda.engine.optimisers import PartOptimisers
from mmuda.methods import Batch, Network
from mmuda.registry import HOOKS
from mmuda.utils.errors import DivergedError, UserError

JITTER = {"train_cfg.stage2.source_augment": [dict(type="ColorJitter", brightness=0.5, hue=0.2)]}
EVERY_ITERATION = {"default_hooks.checkpoint": dict(interval=1, max_keep_ckpts=-1)}


def test_a_run_is_a_function_of_its_seed(root):
    first = weights(train(root, options=JITTER))
    assert same(first, weights(train(root, options=JITTER)))
    assert same(first, weights(train(root, options=JITTER | {"train_dataloader.num_workers": 2})))
    assert same(first, weights(train(root, options=JITTER | {"train_cfg.val_interval": 1})))
    assert not same(first, weights(train(root, options=JITTER, seed=1)))


def test_the_baseline_gets_the_same_start_and_source_batches(root):
    (_, adapted), (_, baseline) = (
        runs.record_stage2(engine.load_config(name, runs.QUIET | JITTER), root)
        for name in (runs.BCDM, runs.SOURCE_ONLY)
    )
    assert same(adapted.start.state_dict(), baseline.start.state_dict())
    for ours, theirs in zip(adapted.data, baseline.data, strict=True):
        assert all(map(torch.equal, ours["source"]["inputs"], theirs["source"]["inputs"]))
        assert "target" not in theirs
        assert not any("gt_sem_seg" in sample for sample in ours["target"]["data_samples"])


def test_training_needs_no_target_labels_and_the_baseline_no_target(root, tmp_path):
    shutil.copytree(root / "demo_streets", tmp_path / "demo_streets")
    target = tmp_path / "demo_streets/hazy/train"
    shutil.rmtree(target / "labels", ignore_errors=True)
    unscored = train(tmp_path, options={"val_dataloader": None})
    assert same(weights(unscored), weights(train(root)))
    assert json.loads((unscored / "results.json").read_text())["metrics"] is None
    shutil.rmtree(target)
    assert same(weights(train(tmp_path, runs.SOURCE_ONLY)), weights(train(root, runs.SOURCE_ONLY)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_cfg.stage2.target_augment": [dict(type="LoadMask")]}, "training may not see"),
        ({"train_dataloader.target.sampler.type": "ClassBalancedSampler"}, "no labels to balance"),
        ({"default_hooks.checkpoint.save_best": "mIoU"}, "with the target's labels"),
        ({"train_cfg.stage2.method.alfa": 1}, "alfa"),
        ({"train_cfg.max_iters": 5}, "--iters sets the length"),
        ({"train_dataloader.batch_size": 2}, "--batch-size"),
        ({"model.decode_head.num_classes": 5}, "num_classes=7"),
        ({"optim_wrapper.parts.head.lr_mult": 5}, "the parts are"),
        ({"modle.pretrained": None}, "Did you mean model"),
    ],
)
def test_mistakes_are_refused_before_training(root, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        train(root, options=options)
    assert not list(tmp_path.rglob("*.pth"))


def test_results_and_checkpoint(root):
    folder = train(root, seed=3)
    results = json.loads((folder / "results.json").read_text())
    expected = dict(task="segmentation", method="bcdm", seed=3, iterations=4, ranks=1)
    expected |= dict(checkpoint="iter_4.pth", selected_by="last", precision="float32")
    assert {key: results[key] for key in expected} == expected
    assert results["overrides"]["iters"] == 4
    assert results["versions"]["torch"] == torch.__version__

    checkpoint = torch.load(folder / results["checkpoint"], weights_only=True)
    assert checkpoint["format_version"] == 1
    assert checkpoint["meta"]["classes"] == list(results["metrics"]["per_class"])
    assert checkpoint["meta"]["config"]["train_cfg"]["stage2"]["method"]["type"] == "BCDM"
    modules = {key.partition(".")[0] for key in checkpoint["state_dict"]}
    assert modules == {"backbone", "decode_head", "second_head"}


def test_the_log_and_tensorboard_have_every_term(root, tmp_path):
    options = {"default_hooks.logger.interval": 1, "train_cfg.stage2.method.beta": 0.01}
    engine.train(runs.BCDM, data_root=root, work_dir="run", iters=4, cfg_options=options)
    terms = ["A.loss_src", "A.loss_ent", "B.loss_src", "B.loss_ent", "B.loss_cdd"]
    terms += ["C.loss_ent", "C.loss_cdd"]
    (log,) = tmp_path.glob("run/*/*.log")
    (line,) = (line for line in log.read_text().splitlines() if "Iter(train) [3/4]" in line)
    assert all(f"{key}: " in line for key in [*terms, "eta"])
    assert "source.loss_src" not in line
    (events,) = tmp_path.glob("run/*/vis_data/events.*")
    assert {*terms, "mIoU"} <= set(EventAccumulator(str(events)).Reload().Tags()["scalars"])


@pytest.mark.parametrize("stopped_after", [1, 2, 3])
def test_resuming_ends_on_the_same_weights(root, stopped_after):
    folder = train(root, options=JITTER | EVERY_ITERATION)
    unbroken = weights(folder)
    (folder / "results.json").unlink()
    for later in range(stopped_after + 1, 5):
        (folder / f"iter_{later}.pth").unlink()
    train(root, options=JITTER | EVERY_ITERATION, work_dir=folder, resume=True)
    assert same(weights(folder), unbroken)


def test_a_run_is_not_overwritten_or_resumed_as_another(root):
    folder = train(root)
    before = weights(folder)
    with pytest.raises(UserError, match="already holds a run"):
        train(root, work_dir=folder, seed=1)
    with pytest.raises(UserError, match=r"randomness\.seed: was 0, is 1"):
        train(root, work_dir=folder, seed=1, resume=True)
    assert same(weights(folder), before)


def test_divergence_names_the_term_and_leaves_no_result(root, tmp_path):
    with pytest.raises(DivergedError, match=r"source\.loss_src is (nan|inf) at iteration 2"):
        train(root, options={"optim_wrapper.optimizer.lr": 1e30})
    assert not [*tmp_path.rglob("results.json"), *tmp_path.rglob("*.pth")]


def test_amp_stays_close_to_float32(root):
    sgd = {"optim_wrapper.optimizer.type": "SGD"}
    full, half = (weights(train(root, options=sgd, amp=amp)) for amp in (False, True))
    assert not same(full, half)
    torch.testing.assert_close(half, full, atol=1e-3, rtol=0)


def test_padding_counts_in_no_loss(tmp_path):
    stand_ins.gta5(tmp_path)
    stand_ins.cityscapes(tmp_path)
    cfg = runs.shrunk("bcdm_r101_gta5-to-cityscapes_released")
    cfg.model.data_preprocessor.update(size=(64, 128), size_divisor=None)
    cfg.optim_wrapper.optimizer.lr = 0
    runner, recorder = runs.record_stage2(cfg, tmp_path, iters=1)
    images = runner.model.data_preprocessor(recorder.data[0]["target"], training=True)["inputs"]
    z, _ = Network(runner.model, []).forward(Batch(images=images.double())).logits
    gamma = 1 - z.softmax(1).square().sum(1)
    assert recorder.losses[0]["B.loss_cdd"] == pytest.approx(gamma[:, :56, :64].mean().item(), 1e-9)


def test_our_parts_train_in_a_plain_mmseg_config(root):
    model = engine.load_config(runs.BCDM).model.to_dict()
    model["type"] = "mmuda.BiDecoderSegmentor"
    model["decode_head"]["type"] = "mmuda.DeepLabV2Head"
    steps = ("LoadImageFromFile", "mmuda.LoadMask", "PackSegInputs")
    scenes = dict(type="mmuda.DemoStreets", data_root=str(root), domain="clear")
    cfg = dict(
        default_scope="mmseg",
        custom_imports=dict(imports=["mmuda.registry"]),
        work_dir="stock",
        log_level="WARNING",
        model=model,
        train_dataloader=dict(
            dataset=scenes | dict(pipeline=[dict(type=step) for step in steps]),
            sampler=dict(type="DefaultSampler"),
        ),
        train_cfg=dict(by_epoch=False, max_iters=1),
        optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.1)),
    )
    trained = Runner.from_cfg(Config(cfg)).train()
    assert all(head.branches[0].bias.any() for head in trained.heads)


def test_a_parts_optimiser_replaces_the_shared_one():
    cfg = engine.load_config("bcdm_r101_synthetic-to-real").optim_wrapper
    optimisers = PartOptimisers(
        {name: torch.nn.Linear(1, 1) for name in ("backbone", "heads")}, cfg
    )
    optimisers.scale_lr(1, 0.5)
    groups = [wrapper.param_groups[0] for wrapper in optimisers.values()]
    assert [(group["lr"], group["momentum"]) for group in groups] == [(3e-4, 0), (5e-4, 0.9)]


def test_a_subclass_of_the_steps_hook_takes_its_place(root, monkeypatch):
    steps = []

    class Watching(MethodStepsHook):
        def run_steps(self, *arguments):
            means = super().run_steps(*arguments)
            steps.append({key.partition(".")[0]: len(own) for key, own in means.items()})
            return means

    monkeypatch.setitem(HOOKS.module_dict, "Watching", Watching)
    options = {"train_cfg.stage1.iters": 0, "train_cfg.stage2.method.k": 3}
    runs.train(root, runs.BCDM, options | {"custom_hooks": [dict(type="Watching")]}, iters=2)
    assert steps == [{"A": 1, "B": 1, "C": 3}] * 2

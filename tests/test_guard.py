import json
import shutil
from pathlib import Path

import pytest
import runs
import torch
from torch.testing import assert_close

from mmuda.engine.guard import Guard
from mmuda.methods import Batch, LabelledBatch, Network
from mmuda.models import Classifier

OPEN = dict(max_overturned=1, max_source_drop=1, probe=3)
EVERY_ITERATION = {"default_hooks.checkpoint": dict(interval=1, max_keep_ckpts=-1)}


def line(threshold):
    """Class 1 where a one-pixel image is above `threshold`."""
    model = Classifier(dict(type="mmuda.LeNet"), dict(type="mmuda.MLP"), num_classes=2)
    model.backbone, model.heads[0] = torch.nn.Identity(), torch.nn.Linear(1, 2)
    model.heads[0].load_state_dict(
        dict(weight=torch.tensor([[0.0], [1]]), bias=torch.tensor([0.0, -threshold]))
    )
    return model


@pytest.mark.parametrize(
    ("source", "moved_to", "verdict", "threshold", "first_trial"),
    [
        ([-50, 50], 4.5, "kept", 4.5, (0, 0)),  # only the unsure half changes
        ([-50, 50], 8.5, "blended", 4.25, (4 / 5 / 2, 0)),
        ([-50, 50], 30, "fell_back", 0, (1 / 2, 0)),
        ([-50, -40, -30, 2, 50], 3, "blended", 1.5, (0, 1 / 2 / 2)),
    ],
)
def test_verdicts(source, moved_to, verdict, threshold, first_trial):
    # Class 1 is small: 9 of 109 images, and its confident half is 5 to 9.
    target = torch.tensor([*range(1, 10), *[-3] * 100]).float().view(-1, 1, 1, 1)
    source = torch.tensor(source).float().view(-1, 1, 1, 1)
    labelled = LabelledBatch(images=source, labels=(source.flatten() > 0).long())
    guard, model = Guard(), line(moved_to)
    guard.start(line(0))
    guard.judge(Network(model, "ab"), dict(source=[labelled], target=[Batch(images=target)]))
    assert guard.report["verdict"] == verdict
    assert -model.heads[0].bias[1].item() == threshold
    trial = guard.report["trials"][0]
    assert (trial["overturned"], trial["source_drop"]) == pytest.approx(first_trial)


def guarded(root, **guard):
    return runs.train(root, options=EVERY_ITERATION | {"train_cfg.stage2.guard": OPEN | guard})


def report(run):
    return json.loads((run / "results.json").read_text())["guard"]


def test_the_last_checkpoint_and_the_results_hold_what_was_kept(root):
    plain = runs.train(root, options=EVERY_ITERATION)
    before, after = runs.weights(plain, 2), runs.weights(plain)
    assert report(plain) is None
    assert runs.same(runs.weights(guarded(root)), after)

    undone = guarded(root, blends=[])
    assert runs.same(runs.weights(undone), before)
    assert report(undone)["verdict"] == "fell_back"
    assert "Falling back" in next(undone.glob("*/*.log")).read_text()

    blended = guarded(root, blends=[0.25])
    expected = {k: v + 0.25 * (after[k] - v) for k, v in before.items()}
    assert_close(runs.weights(blended), expected, check_dtype=False)
    assert (report(blended)["verdict"], report(blended)["share"]) == ("blended", 0.25)


@pytest.mark.parametrize("iteration", [2, 3, 4])
def test_a_resumed_run_is_judged_once_and_alike(root, iteration):
    whole = guarded(root, blends=[0.5])
    Path("resumed").mkdir()
    shutil.copy(whole / f"iter_{iteration}.pth", "resumed")
    options = {"train_cfg.stage2.guard": OPEN | dict(blends=[0.5])}
    resumed = runs.train(root, options=options, work_dir="resumed", resume=True)
    assert runs.same(runs.weights(resumed), runs.weights(whole))
    assert report(resumed) == report(whole)


@pytest.mark.parametrize(("start", "end", "verdict"), [(-200, 0, "kept"), (0, -200, "fell_back")])
def test_a_rescue_is_told_from_a_collapse(start, end, verdict):
    """At a threshold of -200 the whole target is class 1, while the source is right either way."""
    source = torch.tensor([-300.0] * 9 + [300]).view(-1, 1, 1, 1)
    target = torch.arange(-90.0, 11).view(-1, 1, 1, 1)
    labelled = LabelledBatch(images=source, labels=(source.flatten() > 0).long())
    for allow_rescue in (True, False):
        guard = Guard(blends=[1], allow_rescue=allow_rescue)
        guard.start(line(start))
        guard.judge(
            Network(line(end), "ab"), dict(source=[labelled], target=[Batch(images=target)])
        )
        assert guard.report["verdict"] == (verdict if allow_rescue else "fell_back")

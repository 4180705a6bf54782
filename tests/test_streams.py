"""A run has the streams `source`, `target` and `labelled_target`, and any may be absent."""

import copy
import json
from functools import partial

import pytest
import runs

import mmuda
from mmuda import engine
from mmuda.losses import Term, entropy
from mmuda.methods import Method, Update
from mmuda.registry import METHODS
from mmuda.utils.errors import UserError


class TargetEntropy(Method):
    name, uses_source = "target_entropy", False

    def updates(self, net, progress):
        yield Update("target", ("backbone",), target=partial(self.loss, net))

    def loss(self, net, batch):
        return {"ent": Term.mean_of(entropy(net.forward(batch).mean_logits))}


def with_labelled_target(name):
    cfg = engine.load_config(name, {"default_hooks.logger.interval": 1})
    stream = cfg.train_dataloader.labelled_target = copy.deepcopy(cfg.train_dataloader.source)
    stream.dataset.update(domain="hazy", split="val")
    cfg.val_dataloader = None
    return cfg


def test_labelled_target_images_join_each_step_that_learns_the_source(root):
    run = runs.train(root, with_labelled_target(runs.BCDM))
    assert json.loads((run / "results.json").read_text())["labelled_target_images"] == 4
    last = json.loads(next(run.glob("*/vis_data/scalars.json")).read_text().splitlines()[-1])
    assert {key[0] for key in last if key.endswith("labelled_target")} == {"A", "B"}
    assert not runs.same(runs.weights(run), runs.weights(runs.train(root)))


def test_labelled_target_images_can_stand_in_for_the_source(root):
    cfg = with_labelled_target(runs.BCDM)
    cfg.train_dataloader.source = None
    assert runs.weights(runs.train(root, cfg))
    cfg.train_dataloader.labelled_target = None
    with pytest.raises(UserError, match=r"needs train_dataloader\.source"):
        runs.train(root, cfg)


def test_a_method_may_need_no_source_and_the_classes_are_the_runs(root, monkeypatch):
    monkeypatch.setitem(METHODS.module_dict, "TargetEntropy", TargetEntropy)
    cfg = engine.load_config(runs.BCDM, {"train_cfg.stage1.iters": 0, "val_dataloader": None})
    cfg.train_cfg.stage2.method = dict(type="TargetEntropy")
    cfg.train_dataloader.update(source=None, classes=list("abcdefg"))
    assert mmuda.load(runs.train(root, cfg)).classes == list("abcdefg")

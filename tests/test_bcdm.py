"""BCDM as the runner trains it, against the literal transcription."""

import copy
from unittest.mock import Mock

import literal
import pytest
import runs
import stand_ins
import torch
from mmseg.models import ResNet

from mmuda.engine.updater import Updater
from mmuda.models.kernels import winograd
from mmuda.registry import MODELS
from mmuda.utils.errors import UserError

GTA5 = "bcdm_r101_gta5-to-cityscapes"


@MODELS.register_module()
class DropoutResNet(ResNet):
    def forward(self, images):
        # The mask follows the memory format.
        return super().forward(torch.dropout(images.contiguous(), 0.3, self.training))


def transcribe(recorder, copy_first_head=False, sgd=None, **settings):
    model = literal.stock_copy(recorder.start)
    heads = torch.nn.ModuleList([model.decode_head, model.second_head])
    if copy_first_head:
        heads[1].load_state_dict(heads[0].state_dict())
    sgd = dict(momentum=0.9, weight_decay=5e-4) | (sgd or {})
    optimisers = [torch.optim.SGD(part.parameters(), 0, **sgd) for part in (model.backbone, heads)]

    def logits(data):
        images = literal.images_of(data)
        (features,) = model.backbone(images)
        return [literal.aspp(head, features, images.shape[2:]) for head in heads]

    for t, data in enumerate(recorder.data):
        for optimiser, lr in zip(optimisers, (2.5e-4, 2.5e-3), strict=True):
            horizon = len(recorder.data) * 62_500 / 40_000
            optimiser.param_groups[0]["lr"] = lr * (1 - t / horizon) ** 0.9
        torch.set_rng_state(recorder.random_states[t])

        def forward(with_source, data=data):
            return with_source and logits(data["source"]), logits(data["target"])

        literal.bcdm_iteration(forward, *optimisers, literal.masks_of(data["source"]), **settings)
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Conv2d) and module.weight.requires_grad:
            assert module.weight.grad.any(), f"{name} is dead, so the test says nothing of it"
    return model


METHOD = "train_cfg.stage2.method"
WEIGHTED = {f"{METHOD}.class_weight_power": 0.8, f"{METHOD}.alpha": 0.2, f"{METHOD}.beta": 0}
PAPER = dict(k=1, temperature=1, source_weight=0.5, sgd=dict(nesterov=True, weight_decay=1e-4))
CASES = {
    "default": ("", {}, {}),
    "paper": ("_paper", {}, PAPER),
    "released": ("_released", {}, dict(k=0, copy_first_head=True)),
    "class-weighted": ("", WEIGHTED, dict(power=0.8, alpha=0.2, beta=0)),
    "balance": ("", {f"{METHOD}.regulariser": "balance"}, dict(regulariser=literal.balance)),
    "live BN": ("", {"model.backbone.norm_eval": False}, {}),
    "frozen stages": ("", {"model.backbone.frozen_stages": 2}, {}),
    "separate heads": ("", {"model.fuse_heads": False}, {}),
    "random backbone": ("", {"model.backbone.type": "DropoutResNet"}, {}),
    "accumulated": ("", {"train_cfg.micro_batch_size": 2, "train_cfg.stage2.batch_size": 3}, {}),
    "checkpointed": ("", {"model.backbone.with_cp": True, "train_cfg.micro_batch_size": 1}, {}),
}


def run(root, suffix="", options=None, iters=3):
    cfg = runs.shrunk(GTA5 + suffix)
    cfg.merge_from_dict(options or {})
    return runs.record_stage2(cfg, root, iters)


@pytest.mark.parametrize(("suffix", "options", "settings"), CASES.values(), ids=CASES)
def test_three_iterations_equal_the_transcription(root, suffix, options, settings):
    runner, recorder = run(root, suffix, options)
    difference = literal.largest_difference(runner.model, transcribe(recorder, **settings))
    assert difference < 1e-11


@pytest.mark.parametrize("case", ["default", "live BN", "checkpointed"])
def test_so_do_they_with_winograd_convolutions(root, case, monkeypatch):
    for limit in ("MIN_CHANNELS", "MIN_TILES", "MIN_FILL"):
        monkeypatch.setattr(winograd, limit, 0)
    spy = Mock(wraps=winograd.winograd_conv)
    monkeypatch.setattr(winograd, "winograd_conv", spy)
    runner, recorder = run(root, options=CASES[case][1])
    assert {call.args[-1] for call in spy.call_args_list} == {1, 2, 4}
    assert literal.largest_difference(runner.model, transcribe(recorder)) < 1e-11


@pytest.mark.parametrize("slip", [dict(k=3), dict(alpha=-0.01), dict(beta=0), dict(temperature=1)])
def test_the_comparison_would_notice_a_slip(root, slip):
    runner, recorder = run(root)
    assert literal.largest_difference(runner.model, transcribe(recorder, **slip)) > 1e-9


def test_accumulation_weighs_images_by_their_labelled_pixels(tmp_path):
    stand_ins.gta5(tmp_path)
    stand_ins.cityscapes(tmp_path)
    mostly_ignored = stand_ins.encode(stand_ins.train_ids(), stand_ins.LABEL_IDS, 0)
    mostly_ignored[3:] = 0
    stand_ins.save(tmp_path / "gta5/labels/00002.png", mostly_ignored)
    shuffled = {"train_dataloader.source.sampler.type": "ShuffleSampler"}
    runner, recorder = run(tmp_path, options=shuffled | {"train_cfg.micro_batch_size": 1})
    assert literal.largest_difference(runner.model, transcribe(recorder)) < 1e-11


def test_each_step_moves_its_parts_and_no_other(root, monkeypatch):
    moved, apply = [], Updater.apply

    def watched(self, update, batches):
        before = copy.deepcopy(self.net.model.state_dict())
        terms = apply(self, update, batches)
        after = self.net.model.state_dict()
        moved.append((update.name, {k for k in after if not torch.equal(before[k], after[k])}))
        return terms

    monkeypatch.setattr(Updater, "apply", watched)
    runner, _ = run(root, iters=2)
    trained = {name for name, p in runner.model.named_parameters() if p.requires_grad}
    backbone = {name for name in trained if name.startswith("backbone.")}
    assert all("conv" in name or "downsample.0" in name for name in backbone), "BN is frozen"
    assert moved == 2 * [("A", trained), ("B", trained - backbone), *4 * [("C", backbone)]]


@pytest.mark.parametrize(
    ("options", "passes"),
    [
        ({}, (7, 6)),
        ({f"{METHOD}.k": 0}, (4, 2)),
        ({"model.backbone.norm_eval": False}, (7, 6)),
        ({"model.backbone.type": "DropoutResNet"}, (8, 6)),
    ],
)
def test_backbone_passes(root, options, passes):
    _, recorder = run(root, options=options, iters=1)
    assert (recorder.forwards, recorder.backwards) == passes


def test_frozen_stages_run_once_for_each_batch(root, monkeypatch):
    pool = Mock(wraps=torch.nn.functional.max_pool2d)  # the stem has the only one
    monkeypatch.setattr("torch.nn.functional.max_pool2d", pool)
    runner, recorder = run(root, options={"model.backbone.frozen_stages": 1}, iters=2)
    assert (recorder.forwards, pool.call_count) == (2 * 7, 2 * 2)
    assert not runner.train_loop._nets["stage2"]._frozen


@pytest.mark.parametrize("micro_batch_size", [None, 1])
def test_a_batch_whose_pixels_are_all_ignored(tmp_path, micro_batch_size):
    stand_ins.gta5(tmp_path)
    stand_ins.cityscapes(tmp_path)
    for mask in (tmp_path / "gta5/labels").iterdir():
        stand_ins.save(mask, 0 * stand_ins.train_ids())
    options = {
        "train_dataloader.source.sampler.type": "ShuffleSampler",
        "train_cfg.micro_batch_size": micro_batch_size,
    }
    runner, recorder = run(tmp_path, options=options, iters=1)
    assert recorder.losses[0]["A.loss_src"] == 0
    assert all(parameter.isfinite().all() for parameter in runner.model.parameters())


def classify(root, name, options):
    cfg = runs.shrunk(name)
    cfg.merge_from_dict({"train_cfg.stage2.batch_size": 4} | options)
    return runs.record_stage2(cfg, root)


def test_classification_equals_the_literal_passes_with_bn_statistics(root):
    runner, recorder = classify(root, "bcdm_r50_amazon-to-webcam", {})
    assert (recorder.forwards, recorder.backwards) == (3 * 5, 3 * 5)

    model = literal.stock_copy(recorder.start)
    convolutions, bottleneck, heads = model.backbone, model.bottleneck, model.heads
    sgd = dict(lr=0, momentum=0.9, weight_decay=5e-4)
    groups = [dict(params=part.parameters()) for part in (convolutions, bottleneck)]
    optimisers = [torch.optim.SGD(groups, **sgd), torch.optim.SGD(heads.parameters(), **sgd)]
    for t, data in enumerate(recorder.data):
        every_group = [group for optimiser in optimisers for group in optimiser.param_groups]
        for group, lr in zip(every_group, (3e-4, 3e-3, 3e-3), strict=True):
            group["lr"] = lr * (1 + 10 * t / 3) ** -0.75
        images = torch.cat([literal.images_of(data[domain]) for domain in ("source", "target")])

        def forward(with_source, images=images):
            features = bottleneck(convolutions(images)[0].mean((2, 3)))
            return zip(*(head(features).chunk(2) for head in heads), strict=True)

        torch.set_rng_state(recorder.random_states[t])
        settings = dict(alpha=32 * 0.01, temperature=1, regulariser=literal.balance)
        literal.bcdm_iteration(forward, *optimisers, data["source"]["labels"], **settings)
    assert convolutions.bn1.num_batches_tracked == 3 * 6
    difference = literal.largest_difference(runner.model, model)
    assert difference < 1e-9


def test_bcdm_needs_two_heads(root):
    with pytest.raises(UserError, match="num_heads=2"):
        classify(root, "bcdm_lenet_usps-to-mnist", {"model.num_heads": 1})

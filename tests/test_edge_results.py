"""Settings at which a run could look well and learn the wrong thing."""

import json
import math
import warnings
from pathlib import Path

import numpy as np
import pytest
import runs
import stand_ins
import torch
from mmengine.registry import init_default_scope
from torch.amp import GradScaler

from mmuda import check, engine, losses
from mmuda.datasets.class_counts import class_counts
from mmuda.datasets.folders import MaskFolders
from mmuda.datasets.samplers import RareClassSampler
from mmuda.engine.gradients import add_gradient
from mmuda.engine.guard import Guard
from mmuda.methods import ALDA, Batch, LabelledBatch, Network
from mmuda.models import Classifier
from mmuda.models.heads import separate_equal_heads
from mmuda.registry import DATASETS


def test_class_255_of_a_large_classifier_is_learnt():
    logits, labels = torch.zeros(2, 300), torch.tensor([255, 255])
    assert losses.cross_entropy([logits], labels).mean == pytest.approx(math.log(300))
    weighted = losses.weighted_cross_entropy([logits], labels, torch.ones(2))
    assert weighted.mean == pytest.approx(math.log(300))
    assert losses.soft_iou_loss(logits, labels) > 0.9
    assert losses.cross_entropy([logits[:, :255]], labels).count == 0


def wide_classifier():
    model = Classifier(dict(type="mmuda.LeNet"), dict(type="mmuda.MLP"), num_classes=300)
    return Network(model, list(map(str, range(300))))


def test_alda_and_the_guard_count_class_255():
    net, method, guard = wide_classifier(), ALDA(), Guard()
    batch = LabelledBatch(images=torch.randn(2, 1, 28, 28), labels=torch.tensor([255, 255]))
    method.build(net)
    terms = method.on_source(net.forward(batch), batch, 1)
    assert {key: int(term.count) for key, term in terms.items()} == dict(src=2, adv_src=2, reg=2)

    bias = net.heads[0][-1].bias.data
    bias[255] = 100
    guard.start(net.model)
    bias[255] = -100
    guard.judge(net, dict(source=[batch], target=[Batch(images=batch.images)]))
    assert guard.report["trials"][0]["source_drop"] == 1


def test_class_255_is_counted_in_the_data():
    for number in range(257):
        stand_ins.photo(Path(f"source/{number:03}/a.png"))
    assert check(source="source", target="source").shares["source"]["255"] == 1 / 257
    part = dict(type="ClassFolders", data_root=".", domain="source")
    part["pipeline"] = [dict(type="mmuda.LoadLabel")]
    both = DATASETS.build(dict(type="ConcatDataset", datasets=[part, part]))
    assert class_counts(both).sum(0).tolist() == [2] * 257 + [0]


def test_float16_micro_batches_do_not_overflow_on_sums_over_pixels():
    torch.manual_seed(0)
    layer, images = torch.nn.Conv2d(3, 4, 1), torch.randn(4, 3, 96, 96)
    batch = LabelledBatch(images=images, labels=torch.randint(2, (4, 96, 96)))
    batch.labels[0] = losses.IGNORE
    batch.labels[1, 1:] = losses.IGNORE

    def gradient(size, half):
        def loss(piece):
            with torch.autocast("cpu", torch.float16, enabled=half):
                logits = layer(piece.images)
            return {"src": losses.cross_entropy([logits.float()], piece.labels)}

        layer.zero_grad()
        scaler = GradScaler("cpu", init_scale=2.0**12, enabled=half)
        add_gradient(loss, [(p,) for p in batch.split(size)], [*layer.parameters()], scaler)
        return layer.weight.grad / scaler.get_scale()

    torch.testing.assert_close(gradient(1, True), gradient(4, False), atol=2e-3, rtol=0.02)


def test_equal_heads_are_separated_without_changing_their_sum():
    first, second = torch.nn.Linear(5, 3), torch.nn.Linear(5, 3)
    second.load_state_dict(first.state_dict())
    total = (first.weight + second.weight).detach()
    separate_equal_heads([first, second])
    assert not torch.equal(first.weight, second.weight)
    torch.testing.assert_close(first.weight + second.weight, total)
    before = first.weight.clone()
    separate_equal_heads([first, second])
    assert torch.equal(first.weight, before)


@pytest.mark.parametrize(("method", "term"), [("MCD", "l1"), ("SWD", "swd")])
def test_a_one_headed_start_has_a_discrepancy(root, method, term):
    weights = runs.weights(runs.train(root, runs.SOURCE_ONLY))
    torch.save({k: v for k, v in weights.items() if "second_head" not in k}, "stock.pth")
    options = {"load_from": "stock.pth", "train_cfg.stage1.iters": 0}
    options |= {"train_cfg.stage2.method": dict(_delete_=True, type=method)}
    run = runs.train(root, options=options | {"default_hooks.logger.interval": 1}, iters=2)
    first = next(run.glob("*/vis_data/scalars.json")).read_text().splitlines()[0]
    assert json.loads(first)[f"C.loss_{term}"] > 0


def test_the_rare_class_sampler_draws_a_class_that_is_small_in_every_image():
    init_default_scope("mmuda")
    Path("classes.txt").write_text("skin\nlesion")
    for number in range(10):
        mask = np.zeros((100, 100))
        mask[:2, :2] = number == 3
        stand_ins.save(Path(f"masks/{number}.png"), mask)
        stand_ins.save(Path(f"images/{number}.png"), mask)
    dataset = MaskFolders(".", "images", "classes.txt", "masks", pipeline=[dict(type="LoadMask")])
    sampler = RareClassSampler(dataset, seed=0)
    assert sampler.classes.tolist() == [0, 1]
    assert {sampler.index_at(position) for position in range(50)} == {3}


def test_a_classifier_trains_and_is_tested_on_joined_data_sets(root):
    cfg = runs.shrunk("source_only_r18_amazon-to-webcam")
    for loader in (cfg.train_dataloader.source, cfg.val_dataloader, cfg.test_dataloader):
        parts = [{**loader.dataset, "domain": domain} for domain in ("amazon", "dslr")]
        loader.dataset = dict(type="ConcatDataset", datasets=parts)
    cfg.train_dataloader.source.update(sampler=dict(type="ClassBalancedSampler"), hold_out=2)
    run = runs.train(root, cfg)
    engine.test(cfg, run, data_root=root, out="out")
    rows = Path("out/predictions.csv").read_text().splitlines()[1:]
    assert {row.split("/")[0] for row in rows} == {"amazon", "dslr"}


def test_the_guard_looks_at_no_more_images_than_there_are(root, monkeypatch):
    seen, judge = {}, Guard.judge

    def counting(guard, net, probe):
        seen.update({domain: sum(map(len, batches)) for domain, batches in probe.items()})
        judge(guard, net, probe)

    monkeypatch.setattr(Guard, "judge", counting)
    run = runs.train(root, options={"train_cfg.stage2.guard.probe": 1024, "log_level": "INFO"})
    assert seen == {"source": 6, "target": 6}
    assert "Guard: comparing" in next(run.glob("*/*.log")).read_text()


def test_two_classes_get_no_advice_that_would_be_refused(root):
    cfg = runs.tiny(root, work_dir="run", **{"model.decode_head.num_classes": 2})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        engine.UDARunner.from_cfg(cfg)
    assert not [warning for warning in caught if "out_channels" in str(warning.message)]

"""DACS, DAFormer's loss, MIC and FDA as the runner trains them, against their equations."""

import copy
import math

import literal
import numpy as np
import pytest
import runs
import torch
import torch.nn.functional as F

from mmuda.methods import Combined, Network
from mmuda.models import Classifier
from mmuda.utils.errors import UserError

MEAN, STD = torch.tensor([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]])[..., None, None]
UNDISTORTED = dict(jitter_chance=0, blur_chance=0)
MIX = dict(mix=dict(type="ClassMix", **UNDISTORTED))
MASKED = dict(masked=dict(type="MaskedConsistency", blocks=4, ratio=0.5, **UNDISTORTED))
DISTANCE = dict(distance=dict(type="FeatureDistance", weight=0.5, classes=["wall", "car", "bus"]))
FDA = dict(style=dict(type="FourierStyle", beta=0.05), ent=dict(type="RobustEntropy", weight=0.5))
ITERS, LR, DECAY, THRESHOLD = 4, 0.01, 0.6, 0.062


@pytest.fixture
def views(monkeypatch):
    """Each iteration's, from which the tests take the random masks and nothing else."""
    made, original = [], Combined.views
    monkeypatch.setattr(Combined, "views", lambda *args: made.append(original(*args)) or made[-1])
    return made


def train(root, name, options=None, **method):
    cfg = runs.shrunk(name)
    cfg.merge_from_dict(options or {})
    cfg.optim_wrapper = dict(optimizer=dict(type="SGD", lr=LR))
    cfg.train_cfg.stage2.schedule = None
    cfg.train_cfg.stage2.method = dict(type="Combined", **method)
    return runs.record_stage2(cfg, root, ITERS)


def follow(teacher, student, step):
    kept = min(1 - 1 / (step + 1), DECAY)
    for ours, theirs in zip(teacher.parameters(), student.parameters(), strict=True):
        ours.data = kept * ours.data + (1 - kept) * theirs.data


def descend(model, loss):
    model.zero_grad()
    loss.backward()
    torch.optim.SGD(model.parameters(), LR).step()


def restyled(source, target, beta):
    source, target = (
        np.fft.fftshift(np.fft.fft2(x * STD + MEAN), (2, 3)) for x in (source, target)
    )
    height, width = source.shape[2:]
    b = math.floor(beta * min(height, width))
    window = np.s_[..., height // 2 - b : height // 2 + b + 1, width // 2 - b : width // 2 + b + 1]
    amplitude = abs(source)
    amplitude[window] = abs(target)[window]
    pixels = np.fft.ifft2(np.fft.ifftshift(amplitude * np.exp(1j * np.angle(source)), (2, 3))).real
    return (torch.from_numpy(pixels) - MEAN) / STD


def logits(model, images):
    (features,) = model.backbone(images)
    return [literal.aspp(head, features, images.shape[2:]) for head in model.heads], features


def per_pixel(model, images, labels):
    heads, _ = logits(model, images)
    return sum(F.cross_entropy(z, labels, ignore_index=255, reduction="none") for z in heads) / 2


def pure_cells(labels, size, classes):
    pure = torch.zeros(len(labels), *size, dtype=torch.bool)
    height, width = (whole // cells for whole, cells in zip(labels.shape[1:], size, strict=True))
    for image, row, column in np.ndindex(pure.shape):
        cell = labels[image, row * height :, column * width :][:height, :width]
        pure[image, row, column] = any((cell == c).float().mean() >= 0.75 for c in classes)
    return pure


WIDE = {  # the stand-in's stripes are then wider than a cell
    f"train_dataloader.{domain}.dataset.pipeline.{step}.scale": (304, 16)
    for domain, step in (("source", 2), ("target", 1))
}


@pytest.mark.parametrize(("keeps_areas", "offset"), [(False, 0), (True, 0), (True, 2)])
def test_weak_to_strong_equals_the_transcription(root, views, keeps_areas, offset):
    offsets = offset * torch.linspace(-1, 1, 19).double()
    runner, recorder = train(
        root,
        "dacs_r101_gta5-to-cityscapes",
        host=dict(type="SourceOnly", source_weight=0.5),
        teacher=dict(decay=DECAY, keeps_areas=keeps_areas, area_offsets=offsets.tolist()),
        addons=dict(taught=dict(type="WeakToStrong", iou_weight=0.7)),
    )
    model = literal.stock_copy(recorder.start)
    teacher, first, shifts = copy.deepcopy(model), copy.deepcopy(model), torch.zeros(19).double()
    for step, (data, seen) in enumerate(zip(recorder.data, views, strict=True)):
        source, target = (literal.images_of(data[domain]) for domain in ("source", "target"))
        labels, strong = literal.masks_of(data["source"]), seen["taught"].images
        assert not torch.allclose(strong, target)
        follow(teacher, model, step)
        (features,) = model.backbone(strong)
        heads = [literal.aspp(head, features, features.shape[2:]) for head in model.heads]
        guesses = (sum(logits(teacher, target)[0]) / 2 + shifts[:, None, None]).argmax(1)
        at_first = sum(logits(first, target)[0]) / 2 + offsets[:, None, None]
        wanted, given = (
            classes.flatten().bincount(minlength=19) / classes.numel()
            for classes in (at_first.argmax(1), guesses)
        )
        shifts += keeps_areas * (wanted - given) / (wanted + given + 2e-3)
        rows, columns = np.indices(features.shape[2:])
        side = np.where((rows + columns) % 2, -1e-6, 1e-6)
        centres = zip((rows, columns), guesses.shape[1:], rows.shape, strict=True)
        y, x = (((cell + 0.5) * whole / cells + side).astype(int) for cell, whole, cells in centres)
        guesses = guesses[:, y, x]
        p, ious = (sum(heads) / 2).softmax(1), []
        for index in guesses.unique():
            overlap = p[:, index][guesses == index].sum()
            ious.append(overlap / (p[:, index].sum() + (guesses == index).sum() - overlap + 1))
        taught = sum(F.cross_entropy(z, guesses) for z in heads) / 2 + 0.7 * (
            1 - sum(ious) / len(ious)
        )
        descend(model, per_pixel(model, source, labels)[labels != 255].mean() + taught)
    assert shifts.any() == keeps_areas
    torch.testing.assert_close(runner.model.state_dict(), model.state_dict())


@pytest.mark.parametrize(
    ("addons", "options"),
    [
        (MIX, {}),
        (MIX, {"model.backbone.norm_eval": False}),
        (MASKED, {}),
        (DISTANCE, WIDE),
        (FDA, {}),
        (MIX | MASKED | DISTANCE, WIDE | {"train_cfg.micro_batch_size": 1}),
    ],
    ids=["dacs", "dacs, live BN", "mic", "distance", "fda", "together, accumulated"],
)
def test_segmentation_equals_the_transcription(root, views, addons, options):
    runner, recorder = train(
        root,
        "dacs_r101_gta5-to-cityscapes",
        options,
        host=dict(type="SourceOnly", source_weight=0.5),
        teacher=dict(decay=DECAY, threshold=THRESHOLD, margins=(1 / 8, 1 / 4)),
        addons=addons,
    )
    model = literal.stock_copy(recorder.start)
    teacher, reference, shares = copy.deepcopy(model), copy.deepcopy(model).eval(), []
    for step, (data, seen) in enumerate(zip(recorder.data, views, strict=True)):
        source, target = (literal.images_of(data[domain]) for domain in ("source", "target"))
        labels = literal.masks_of(data["source"])
        follow(teacher, model, step)
        confidence, guesses = (sum(logits(teacher, target)[0]) / 2).detach().softmax(1).max(1)
        shares.append((confidence >= THRESHOLD).double().mean())
        q, rows = torch.zeros_like(confidence), labels.shape[1]
        q[:, rows // 8 : rows - rows // 4] = shares[-1]

        if "style" in addons:
            source = restyled(source, target, 0.05)
        loss = per_pixel(model, source, labels).sum() / (labels != 255).sum()
        if "ent" in addons:
            for p in (z.softmax(1) for z in logits(model, target)[0]):
                loss = (
                    loss + 0.25 * ((((p * p.log()).sum(1) / math.log(19)) ** 2 + 1e-8) ** 2).mean()
                )
        if "distance" in addons:
            ours, theirs = logits(model, source)[1], logits(reference, source)[1].detach()
            pure = pure_cells(labels, ours.shape[2:], (3, 13, 15))
            assert 0 < pure.sum() < pure.numel()
            loss = loss + 0.5 * (ours - theirs).norm(dim=1)[pure].mean()
        if "mix" in addons:
            pasted = (seen["mix"].images - source).abs().amax(1) < 1e-5
            for mask, values in zip(pasted, labels, strict=True):
                assert len(values[mask].unique()) == math.ceil(len(labels.unique()) / 2)
                assert mask.equal(torch.isin(values, values[mask]))
            mixed = torch.where(pasted[:, None], source, target)
            losses = per_pixel(model, mixed, torch.where(pasted, labels, guesses))
            loss = loss + (losses * torch.where(pasted, 1, q)).mean()
        if "masked" in addons:
            shown = seen["masked"].images.any(1, keepdim=True).double()
            side = rows // 4
            assert F.avg_pool2d(shown, side, ceil_mode=True).unique().tolist() == [0, 1]
            loss = loss + (per_pixel(model, target * shown, guesses) * q).mean()
        descend(model, loss)
    assert any(0 < share < 1 for share in shares), "or the threshold is not tested"
    assert literal.largest_difference(runner.model, model) < 1e-9
    assert literal.largest_difference(runner.model, recorder.start) > 1e-4


def test_mic_for_classification_equals_the_transcription(root, views):
    runner, recorder = train(
        root,
        "mic_r18_amazon-to-webcam",
        {"model.backbone.frozen_stages": -1},
        teacher=dict(decay=DECAY, weighting="confidence"),
        addons=MASKED,
    )

    def heads(model, images):
        features = model.bottleneck(model.backbone(images)[0].mean((2, 3)))
        return [head(features) for head in model.heads]

    model = literal.stock_copy(recorder.start)
    teacher = copy.deepcopy(model)
    for step, (data, seen) in enumerate(zip(recorder.data, views, strict=True)):
        source, target = (literal.images_of(data[domain]) for domain in ("source", "target"))
        follow(teacher, model, step)
        q, guesses = (sum(heads(teacher, target)) / 2).detach().softmax(1).max(1)
        loss = sum(F.cross_entropy(z, data["source"]["labels"]) for z in heads(model, source))
        for z in heads(model, target * seen["masked"].images.any(1, keepdim=True)):
            loss = loss + (q * F.cross_entropy(z, guesses, reduction="none")).mean()
        descend(model, loss)
    assert literal.largest_difference(runner.model, model) < 1e-10


@pytest.mark.parametrize("host", [dict(type="BCDM", k=2), dict(type="ALDA", dropout=0)], ids=str)
def test_addons_leave_their_host_as_it_is_but_for_their_losses(root, host):
    def weights(method):
        options = {"train_cfg.stage2.method": dict(_delete_=True, **method)}
        return runs.weights(runs.train(root, runs.shrunk("dacs_r101_gta5-to-cityscapes"), options))

    def combined(weight):
        addons = {key: cfg | dict(weight=weight) for key, cfg in (MIX | MASKED).items()}
        return weights(dict(type="Combined", host=host, addons=addons | dict(dropped=None)))

    plain = weights(host)
    assert runs.same(combined(0), plain)
    assert not runs.same(combined(1), plain)


@pytest.mark.parametrize(
    "host", [dict(type="SHOT", rounds=1), dict(type="ICAN", hidden=(8, 8))], ids=str
)
def test_a_host_that_labels_the_whole_target_takes_addons(root, monkeypatch, host):
    # Dropout would draw other numbers after the add-on's mask has been drawn.
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda _, values: values)

    def weights(method):
        cfg = runs.shrunk("source_only_r50_amazon-to-webcam")
        cfg.model.backbone.update(out_indices=(0, 1, 2, 3), norm_eval=True)
        cfg.train_cfg.stage2.method, cfg.val_dataloader = method, None
        state = runs.weights(runs.train(root, cfg, iters=2), 2)
        # The masked view passes through live BN, and so moves its statistics even at weight 0.
        return {key: value for key, value in state.items() if key.endswith(("weight", "bias"))}

    def combined(weight):
        addons = dict(masked=MASKED["masked"] | dict(weight=weight))
        teacher = dict(weighting="confidence")
        return weights(dict(type="Combined", host=host, addons=addons, teacher=teacher))

    plain = weights(host)
    assert runs.same(combined(0), plain)
    assert not runs.same(combined(1), plain)


def test_it_is_built_without_a_runner():
    model = Classifier(
        backbone=dict(type="MLP", in_channels=2, out_channels=4),
        head=dict(type="MLP"),
        num_classes=2,
    )
    method = Combined(host=dict(type="DANN", hidden=8))
    method.build(Network(model, classes=["a", "b"]))
    assert list(method.own_parts()) == ["discriminator"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mic_r18_amazon-to-webcam", {"addons.mix.type": "ClassMix"}, "not classification"),
        ("dacs_r18_camvid-day-to-dusk", {"addons.target.type": "ClassMix"}, "names a domain"),
        ("dacs_r18_camvid-day-to-dusk", {"addons.mix.jiter": 0}, "jiter"),
        ("dacs_r18_camvid-day-to-dusk", {"teacher.decay": 99}, "shares from 0 to 1"),
        ("dacs_r18_camvid-day-to-dusk", {"teacher.area_offsets": [1] * 11}, "without keeps_areas"),
        ("dacs_r18_camvid-day-to-dusk", {"addons": DISTANCE}, "no class .*wall"),
    ],
)
def test_mistakes_are_named(root, name, options, message):
    options = {f"train_cfg.stage2.method.{key}": value for key, value in options.items()}
    with pytest.raises(UserError, match=message):
        runs.train(root, runs.shrunk(name), options)

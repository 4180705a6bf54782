"""ALDA against the worked example, and against a transcription with the whole confusion matrix."""

import copy
import math
from types import SimpleNamespace

import literal
import pytest
import runs
import torch
import torch.nn.functional as F
from pytest import approx

from mmuda import losses
from mmuda.methods import ALDA, BCDM, Batch, LabelledBatch, Output
from mmuda.methods.interface.thresholds import ClassThresholds

D = torch.tensor([[1, 0, -1], [0.5, -0.5, 0], [0, 2, -1], [1, 1, 1]]).double()
Z = torch.tensor([[0.7, 0.2, 0.1], [0.2, 0.5, 0.3], [0.03, 0.95, 0.02], [0.5, 0.3, 0.2]]).log()


def terms_of(method, verdicts, logits, labels):
    """The method's terms when the features are the discriminator's outputs. Source rows first."""
    model, count = SimpleNamespace(resize_logits=lambda z, size: z), len(labels)
    source = LabelledBatch(images=verdicts[:count], labels=labels)
    target = Batch(images=verdicts[count:])
    outputs = {
        source: Output(model, source, verdicts[:count], 2 * [logits[:count]]),
        target: Output(model, target, verdicts[count:], 2 * [logits[count:]]),
    }
    net = SimpleNamespace(classes=range(logits.shape[1]), feature_channels=1, heads=(0, 0))
    net.forward = lambda batch, keep=False: outputs[batch]
    net.forward_both = lambda *batches, **options: (outputs[source], outputs[target])
    method.build(net)
    if hasattr(method, "discriminator"):
        del method.discriminator[:]  # With no layers, its verdicts are the features.
    *_, update = method.updates(net, 1.0)
    if update.both:
        return update.both(source, target)
    return (update.source(source) if update.source else {}) | update.target(target)


def example(**settings):
    terms = terms_of(ALDA(ramp=100, **settings), D, Z.double(), torch.tensor([0, 2]))
    return {key: term.mean.item() for key, term in terms.items()}, terms["tgt"].weight


def test_worked_example_by_row():
    predicted = Z.argmax(1)
    xi = [0.731059, 0.377541, 0.880797, 0.731059]
    assert losses.trust(D, predicted).tolist() == approx(xi, abs=1e-6)
    rows = losses.adversarial_loss(D, predicted, torch.tensor([True, False, False, False]))
    assert rows[:3].tolist() == approx([0.602090, 2.014149, 5.008455], abs=1e-6)


def test_worked_example():
    means, weight = example()
    expected = dict(adv=2.541564, reg=0.793938, tgt=0.160263, kept=0.5, xi=0.880797)
    assert {key: means[key] for key in expected} == approx(expected, abs=1e-6)
    assert weight * (means["tgt"] - 1) == approx(-0.279912, abs=1e-6)  # L_cor
    means, _ = example(adversarial_mean="sum", target_loss="cross_entropy")
    assert means["adv_src"] + means["adv_tgt"] == approx(6.316574, abs=1e-6)
    assert means["tgt"] == approx(0.487337, abs=1e-6)
    means, _ = example(threshold=0.99)
    assert (means["adv"], means["tgt"]) == approx((1.308119, 0), abs=1e-6)


@pytest.mark.parametrize("classes", [2, 3, 31])
def test_one_column_is_enough(classes):
    generator = torch.Generator().manual_seed(classes)
    verdicts = 3 * torch.randn(50, classes, generator=generator).double()
    predicted, labels = torch.randint(2, (2, 50), generator=generator)
    for given, is_right in ((labels, predicted == labels), (None, torch.zeros(50).bool())):
        ours = losses.adversarial_loss(verdicts, predicted, is_right)
        torch.testing.assert_close(ours, literal.adversarial(verdicts, predicted, given))


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("threshold", [0, 1], ids=["all kept", "none kept"])
@pytest.mark.parametrize("target_loss", ["unhinged", "cross_entropy"])
def test_extreme_half_precision_logits_stay_finite(classes, dtype, threshold, target_loss):
    signs = torch.randint(2, (2, 32, classes), generator=torch.Generator().manual_seed(0)) * 2 - 1
    verdicts, logits = ((100 * sign).to(dtype).requires_grad_() for sign in signs)
    method = ALDA(threshold, target_loss=target_loss)
    terms = terms_of(method, verdicts, logits, torch.arange(16) % classes)
    loss = sum(terms[key].mean for key in ("adv", "reg", "tgt"))
    loss = loss + losses.adversarial_loss(verdicts, logits.argmax(1), signs[0, :, 0] > 0).mean()
    loss.backward()
    assert all(x.isfinite().all() for x in (loss, verdicts.grad, logits.grad))


@pytest.mark.parametrize(
    "method",
    [ALDA(), ALDA(adversarial_mean="half"), BCDM(), BCDM(regulariser="balance", k=0)],
    ids=["alda", "alda by domain", "bcdm step C", "bcdm step B"],
)
def test_an_image_of_one_pixel_is_a_sample(method):
    labels = torch.tensor([0, 2])
    samples = terms_of(method, D, Z.double(), labels)
    pixels = terms_of(
        method, D[..., None, None], Z.double()[..., None, None], labels[:, None, None]
    )
    for key, term in samples.items():
        assert (pixels[key].mean.item(), pixels[key].weight) == approx(
            (term.mean.item(), term.weight)
        )


def test_class_thresholds_follow_each_class_median():
    thresholds = ClassThresholds(3, limit=0.9)
    confidence = torch.tensor([0.99, 0.98, 0.97, 0.402, 0.502, 0.602, 0.1])
    predicted, valid = torch.tensor([0, 0, 0, 1, 1, 1, 2]), torch.arange(7) < 6
    assert thresholds(confidence, predicted, valid).tolist() == approx(7 * [0.9])
    thresholds.advance()
    assert thresholds(confidence, predicted, valid).tolist() == approx(
        [*3 * [0.9], *3 * [0.5], 0.9]
    )


def alda_losses(discriminator, source, target, lam, threshold, variant):
    """(L_T with its weight, L_adv, L_reg) from rows of (features, logits[, labels])."""
    (fs, zs, labels), (ft, zt) = source, target
    labelled, p = labels != 255, zt.softmax(1)
    kept, pseudo = p.max(1).values > threshold, p.argmax(1)
    assert 0 < kept.sum() < len(kept), "the threshold must matter"
    self_training = lam * F.cross_entropy(zt[kept], pseudo[kept])
    if variant == "st":
        return self_training, 0, 0
    if variant == "dann-st":
        guesses = torch.cat([discriminator(fs), discriminator(ft)])[:, 0].sigmoid()
        is_source = (torch.arange(len(guesses)) < len(fs)).double()
        return self_training, F.binary_cross_entropy(guesses, is_source), 0

    on_source = literal.adversarial(
        discriminator(fs)[labelled], zs.argmax(1)[labelled], labels[labelled]
    )
    reg = 0 if variant == "no-reg" else F.cross_entropy(discriminator(fs), labels, ignore_index=255)
    dt = discriminator(ft)
    on_target = literal.adversarial(dt, pseudo)[kept]
    adv = torch.cat([on_source, on_target]).mean()
    if variant in ("paper", "pixels"):
        adv = (on_source.mean() + on_target.mean()) / (2 if variant == "pixels" else 1)
    c = literal.corrected_labels(dt, pseudo).detach()
    tgt = {
        "paper": lam * (c * (1 - p)).sum(1)[kept].mean(),
        "ce": lam * -(c * p.log())[kept].mean(),
        "no-lt": 0,
        "st-for-lt": self_training,
    }.get(variant, lam * -(c * p)[kept].mean())
    return tgt, adv, reg


def descend(parts, objectives, optimisers):
    """Each part minimises its own objective, all from the same weights. No reversal layer."""
    for part, objective in zip(parts, objectives, strict=True):
        trained = [p for p in part.parameters() if p.requires_grad]
        gradients = torch.autograd.grad(objective, trained, retain_graph=True)
        for parameter, gradient in zip(trained, gradients, strict=True):
            assert gradient.any()
            parameter.grad = gradient
    for optimiser in optimisers:
        optimiser.step()


def layers_of(recorder):
    return torch.nn.Sequential(*copy.deepcopy(getattr(recorder.method, "discriminator", [])))


@pytest.mark.parametrize(
    "variant", ["", "paper", "st", "dann-st", "no-reg", "no-lt", "st-for-lt", "ce"]
)
def test_classification_equals_the_transcription(root, variant):
    cfg = runs.shrunk(f"alda_r50_amazon-to-webcam_{variant}".rstrip("_"))
    cfg.merge_from_dict({"train_cfg.stage2": dict(batch_size=16, method=dict(hidden=16))})
    cfg.train_cfg.stage2.method.threshold = threshold = 0.2
    cfg.model.head.init_cfg.gain = 4  # so that some samples are kept
    runner, recorder = runs.record_stage2(cfg, root)

    model, discriminator = literal.stock_copy(recorder.start), layers_of(recorder)
    parts = [model.backbone, model.bottleneck, model.heads, discriminator][
        : 3 if variant == "st" else 4
    ]
    paper = variant == "paper"
    sgd = dict(lr=0, momentum=0.9, nesterov=not paper, weight_decay=0 if paper else 1e-3)
    optimisers = [torch.optim.SGD(part.parameters(), **sgd) for part in parts]

    def forward(data):
        features = model.bottleneck(model.backbone(literal.images_of(data))[0].mean((2, 3)))
        return features, model.heads[0](features)

    for step, data in enumerate(recorder.data):
        t = step / 3 * (10_000 if paper else 20_000)
        lam = 2 / (1 + math.exp(-10 * t / 10_000)) - 1
        for optimiser, lr in zip(optimisers, (1e-3, 1e-2, 1e-2, 1e-2), strict=False):
            optimiser.param_groups[0]["lr"] = lr * (1 + 0.001 * t) ** -0.75
        torch.set_rng_state(recorder.random_states[step])
        source = (*forward(data["source"]), data["source"]["labels"])
        tgt, adv, reg = alda_losses(
            discriminator, source, forward(data["target"]), lam, threshold, variant
        )
        supervised = F.cross_entropy(*source[1:]) + tgt
        objectives = [*2 * [supervised - lam * adv], supervised, adv + reg]
        descend(parts, objectives[: len(parts)], optimisers)

    differences = [literal.largest_difference(runner.model, model)]
    if variant != "st":
        ours = runner.train_loop.stage.method.discriminator
        differences.append(literal.largest_difference(ours, discriminator))
    assert max(differences) < 1e-9


def pixelwise(root, **options):
    cfg = runs.shrunk("alda_r101_gta5-to-cityscapes")
    cfg.train_cfg.stage2.method.update(hidden=16, threshold=0.6)
    cfg.model.decode_head.init_cfg = dict(type="Normal", layer="Conv2d", std=0.3)
    cfg.merge_from_dict(options)
    return runs.record_stage2(cfg, root)


def test_segmentation_equals_the_transcription(root):
    runner, recorder = pixelwise(root)
    assert {"alda.kept_road", "alda.xi"} <= set(recorder.losses[0])

    model, discriminator = literal.stock_copy(recorder.start), layers_of(recorder)
    parts = [model.backbone, torch.nn.ModuleList(model.heads), discriminator]
    optimisers = [torch.optim.SGD(p.parameters(), 0, 0.9, weight_decay=5e-4) for p in parts[:2]]
    optimisers.append(torch.optim.Adam(discriminator.parameters()))

    def cells(data):
        (features,) = model.backbone(literal.images_of(data))
        logits = sum(literal.aspp(head, features, features.shape[2:]) for head in model.heads) / 2
        return features, [x.permute(0, 2, 3, 1).flatten(0, 2) for x in (features, logits)]

    for step, data in enumerate(recorder.data):
        lam = math.tanh(10 * step / 3)
        for optimiser, lr in zip(optimisers, (2.5e-4, 2.5e-3, 1e-4), strict=True):
            optimiser.param_groups[0]["lr"] = lr * (1 - 0.64 * step / 3) ** 0.9
        torch.set_rng_state(recorder.random_states[step])
        masks, (features, source) = literal.masks_of(data["source"]), cells(data["source"])
        source.append(masks[:, ::8, ::8].flatten())
        target = cells(data["target"])[1]
        tgt, adv, reg = alda_losses(discriminator, source, target, lam, 0.6, "pixels")
        supervised = tgt + sum(
            F.cross_entropy(
                literal.aspp(head, features, masks.shape[1:]) / 1.8, masks, ignore_index=255
            )
            for head in model.heads
        )
        descend(parts, [supervised - 0.01 * lam * adv, supervised, adv + reg], optimisers)

    ours = runner.train_loop.stage.method.discriminator
    differences = map(literal.largest_difference, (runner.model, ours), (model, discriminator))
    assert max(differences) < 1e-9


@pytest.mark.parametrize("mean", ["pooled", "half"])
def test_accumulation_changes_nothing(root, monkeypatch, mean):
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda self, values: values)
    options = {"train_cfg.stage2.method": dict(adversarial_mean=mean, class_thresholds=True)}
    whole, split = (
        pixelwise(root, **options, **{"train_cfg.micro_batch_size": size})[0].model
        for size in (None, 1)
    )
    difference = literal.largest_difference(whole, split)
    assert difference < 1e-12

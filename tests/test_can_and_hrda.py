"""CAN, iCAN and HRDA against their equations."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from mmengine import DefaultScope
from torch import nn
from transcribing import CLASSES, Setting, Stages, seed

from mmuda.methods import LabelledBatch, Network, WeightedBatch
from mmuda.methods.hrda import two_scale_terms
from mmuda.models import TwoScaleSegmentor


class ThreeStages(nn.ModuleList):
    def forward(self, images):
        first = self[0](images.mean(1).flatten(1)[:, :64]).tanh()
        second = self[1](first).tanh()
        return first, second, self[2](second)


def with_stages(model):
    model.backbone = ThreeStages([nn.Linear(64, 7), nn.Linear(7, 6), nn.Linear(6, 5)])


def can(s, progress):
    method, trust = s.method, None
    if hasattr(method, "labels") and progress >= 0.3:
        trust, s.pseudo = choose_labels(s)
    stages = s.model.backbone(torch.cat([s.source, s.target]))
    heads = [head(stages[-1]) for head in s.model.heads]
    s.accuracy = (sum(heads)[:12].argmax(1) == s.labels).double().mean()
    loss = sum(F.cross_entropy(z[:12], s.labels) for z in heads)
    if trust is not None and trust.any():
        taught = sum(F.cross_entropy(z[12:], s.pseudo, reduction="none") for z in heads)
        loss = 7 / 8 * loss + (trust * taught)[trust > 0].mean() / 8
        s.has_taught = True
    truth = torch.cat([torch.ones(12, 1), torch.zeros(12, 1)]).double()
    critics = [*method.collaborators, method.discriminator]
    bce = [
        F.binary_cross_entropy_with_logits(d(f), truth)
        for d, f in zip(critics, stages, strict=True)
    ]
    weights = [method.shares[0], 0.4 - method.shares[0], -0.5]
    telling = sum(abs(w) * b for w, b in zip(weights, bce, strict=True))
    steering = math.tanh(5 * progress) * sum(w * b for w, b in zip(weights, bce, strict=True))
    shares = telling * 0.055**progress * (progress >= 0.3)
    own = dict(discriminator=telling, collaborators=telling, shares=shares)
    s.descend(backbone=loss + steering, heads=loss, **own)


@torch.no_grad()
def choose_labels(s):
    f = s.model.backbone(s.target)[-1]
    confidence, labels = (sum(head(f) for head in s.model.heads) / 2).softmax(1).max(1)
    d = s.method.discriminator.eval()(f)[:, 0].sigmoid()
    s.method.discriminator.train()
    doubt = 0.8 - (d - 0.5) ** 4 / 0.2**4
    kept = (confidence >= 1 / (1 + (-3 * s.accuracy).exp())) & (doubt > 0)
    return torch.where(kept, 0.5 + doubt, 0), labels


def surer(model):
    with_stages(model)
    for head in model.heads:
        head[-1].weight.data *= 6


@pytest.mark.parametrize("method", [dict(type="CAN"), dict(type="ICAN", unsure=0.2)])
def test_three_iterations_of_can_equal_the_transcription(method):
    method |= dict(hidden=(5, 4), first_phase=0.3)
    ours, theirs = (Setting("classification", surer, **method) for _ in range(2))
    assert ours.train().distance(theirs.transcribe(can)) < 1e-7
    assert hasattr(theirs, "has_taught") == (method["type"] == "ICAN")
    assert ours.method.shares[0].item() != pytest.approx(0.2)


def hrda():
    seed(0)
    head = dict(type="DeepLabV2Head", in_channels=5, dilations=(1, 2), num_classes=CLASSES)
    with DefaultScope.overwrite_default_scope("mmuda"):
        backbone = dict(type="MLP", in_channels=1, out_channels=1)
        model = TwoScaleSegmentor(head, (16, 16), backbone=backbone, decode_head=head)
    model.backbone = Stages([nn.Conv2d(3, 4, 2, 2), nn.Conv2d(4, 5, 2, 2)])
    model.backbone.least_side = 4
    return model.double(), torch.randn(2, 3, 32, 32, dtype=torch.float64)


def up(maps, side):
    return F.interpolate(maps, (side, side), mode="bilinear")


def context_and_attention(model, images):
    features = model.backbone(F.avg_pool2d(images, 2))
    return model.decode_head(features), model.attention_head(features).sigmoid()


@pytest.mark.parametrize("is_weighted", [False, True])
def test_hrdas_loss_and_its_gradients(is_weighted):
    model, images = hrda()
    labels = torch.tensor([0, 1, 2, 255])[torch.randint(4, (2, 32, 32))]
    weights = torch.rand(2, 32, 32).double() if is_weighted else torch.ones(2, 32, 32)
    batch = LabelledBatch(images=images, labels=labels)
    batch = WeightedBatch(images=images, labels=labels, weights=weights) if is_weighted else batch
    seed(5)
    terms = two_scale_terms(Network(model, "abc"), batch, "src", 1)
    ours = sum(term.weight * term.mean for term in terms.values())

    seed(5)
    top, left = (8 * random.randint(0, 2) for _ in range(2))
    window = (..., slice(top, top + 16), slice(left, left + 16))
    context, attention = context_and_attention(model, images)
    attention = attention * F.pad(
        torch.ones(2, 2), (left // 8, 2 - left // 8, top // 8, 2 - top // 8)
    )
    detail = up(model.decode_head(model.backbone(images[window])), 16)
    placed = F.pad(detail, (left, 16 - left, top, 16 - top))
    fused = up((1 - attention) * context, 32) + up(attention, 32) * placed

    def loss(z, y, w):
        return (w * F.cross_entropy(z, y, ignore_index=255, reduction="none")).mean()

    theirs = 0.9 * loss(fused, labels, weights) + 0.1 * loss(
        detail, labels[window], weights[window]
    )
    trained = [weight for part in model.parts().values() for weight in part.parameters()]
    gradients = (torch.autograd.grad(value, trained) for value in (ours, theirs))
    assert all(a.any() and torch.allclose(a, b) for a, b in zip(*gradients, strict=True))


def test_hrda_predicts_from_the_mean_of_overlapping_details():
    model, images = hrda()
    total, count = torch.zeros(2, CLASSES, 32, 32).double(), torch.zeros(32, 32)
    for top in (0, 8, 16):
        for left in (0, 8, 16):
            window = (..., slice(top, top + 16), slice(left, left + 16))
            total[window] += up(model.decode_head(model.backbone(images[window])), 16)
            count[window] += 1
    context, attention = context_and_attention(model, images)
    expected = up((1 - attention) * context, 32) + up(attention, 32) * total / count
    assert torch.allclose(model.eval()(images, mode="tensor"), expected, atol=1e-6)

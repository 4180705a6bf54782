"""The methods that need no source, against their equations."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from transcribing import CLASSES, LR, STEPS, Setting, seed

from mmuda.datasets.varying import vary_intensity
from mmuda.engine.guard import Guard
from mmuda.methods import Batch


def entropy(p):
    return -(p * p.log()).sum(-1)


def mean_logits(s, f):
    return sum(head(f) for head in s.model.heads) / 2


def with_batch_norm(model):
    model.backbone.insert(2, nn.BatchNorm1d(9))


def centroid_labels(s):
    with torch.no_grad():
        f = s.model.eval().backbone(s.target)
        p = mean_logits(s, f).softmax(1)
    s.model.train()
    f = torch.cat([f, torch.ones(len(f), 1)], 1)
    f = f / f.norm(dim=1, keepdim=True)
    labels = p.argmax(1)
    for weights in (p, None):
        present = labels.unique()
        weights = F.one_hot(labels, CLASSES).double() if weights is None else weights
        centroids = [(weights[:, k, None] * f).sum(0) / weights[:, k].sum() for k in present]
        cosines = torch.stack([F.cosine_similarity(f, centroid[None]) for centroid in centroids])
        labels = present[cosines.argmax(0)]
    return labels


def shot(s, progress):
    if progress != 1 / STEPS:  # Two rounds begin at the first and the third iteration.
        s.pseudo = centroid_labels(s)
    z = mean_logits(s, s.model.backbone(s.target))
    p = z.softmax(1)
    s.descend(backbone=entropy(p).mean() - entropy(p.mean(0)) + 0.3 * F.cross_entropy(z, s.pseudo))


def tent(s, progress):
    norm = s.model.backbone[2]
    loss = entropy(mean_logits(s, s.model.backbone(s.target)).softmax(1)).mean()
    for weight, gradient in zip(
        norm.parameters(), torch.autograd.grad(loss, [*norm.parameters()]), strict=True
    ):
        weight.data -= LR * gradient


@pytest.mark.parametrize(
    ("method", "iteration"), [(dict(type="SHOT", rounds=2), shot), (dict(type="TENT"), tent)]
)
def test_three_iterations_equal_the_transcription(method, iteration):
    ours, theirs = (Setting("classification", with_batch_norm, **method) for _ in range(2))
    assert ours.train().distance(theirs, "backbone") > 1e-4
    assert ours.distance(theirs.transcribe(iteration)) < 1e-9
    statistics = (s.model.backbone[2].running_var for s in (ours, theirs))
    assert torch.allclose(*statistics)


def test_the_balanced_teacher_equals_its_transcription():
    def plain_scale(model):
        model.data_preprocessor.mean, model.data_preprocessor.std = 0, 255

    method = dict(type="BalancedTeacher", teacher=dict(decay=0.6))
    ours, theirs = (Setting("segmentation", plain_scale, **method) for _ in range(2))
    teacher = copy.deepcopy(theirs.model)

    def heads(model, images):
        return [head(model.backbone(images)) for head in model.heads]

    for step in range(STEPS):
        seed(step)
        decay = min(1 - 1 / (step + 1), 0.6)
        for mean, weight in zip(teacher.parameters(), theirs.model.parameters(), strict=True):
            mean.data = decay * mean.data + (1 - decay) * weight.data
        taught = F.interpolate(sum(heads(teacher, theirs.target)), (32, 36), mode="bilinear")
        rows, columns = torch.arange(8)[:, None], torch.arange(9)
        side = 1 + ((rows + columns) % 2 == 0)  # of the pixels around each cell's centre
        labels = taught.argmax(1)[:, 4 * rows + side, 4 * columns + side]
        z = heads(theirs.model, torch.stack([*map(vary_intensity, theirs.target)]))
        p, misses = (sum(z) / 2).softmax(1), []
        for k in labels.unique():
            both, true = (p[:, k] * (labels == k)).sum(), (labels == k).sum()
            misses.append(1 - both / (p[:, k].sum() + true - both + 1))
        loss = sum(F.cross_entropy(own, labels) for own in z) + 2 * sum(misses) / len(misses)
        theirs.descend(backbone=loss, heads=loss)
    assert ours.train(with_views=True).distance(theirs) < 1e-9


@pytest.mark.parametrize(("push", "verdict"), [(0.001, "kept"), (50, "fell_back")])
def test_the_guard_works_without_a_source(push, verdict):
    s, guard = Setting("segmentation", type="BalancedTeacher"), Guard(max_overturned=1)
    guard.start(s.model)
    s.model.decode_head.branches[0].bias.data[0] += push
    guard.judge(s.net, {"target": [Batch(images=s.target)]})
    assert guard.report["verdict"] == verdict

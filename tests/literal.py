"""The papers' equations in plain PyTorch, with no shortcut and none of mmuda's losses or loop."""

import math

import torch
import torch.nn.functional as F


def images_of(data):
    """A recorded batch as normalised RGB."""
    rgb = torch.stack(list(data["inputs"])).flip(1).double()
    mean, std = torch.tensor([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]])[..., None, None]
    return (rgb - mean) / std


def masks_of(data):
    return torch.cat([sample.gt_sem_seg.data for sample in data["data_samples"]])


def aspp(head, features, size):
    logits = sum(
        F.conv2d(features, branch.weight, branch.bias, padding=rate, dilation=rate)
        for branch, rate in zip(head.branches, (6, 12, 18, 24), strict=True)
    )
    return F.interpolate(logits, size, mode="bilinear", align_corners=True)


def rows(logits):
    """One row of probabilities per sample or pixel."""
    return logits.softmax(1).movedim(1, -1).flatten(0, -2)


def cdd(z1, z2, power=0.0):
    relevance = rows(z1)[:, :, None] * rows(z2)[:, None, :]
    gamma = relevance.sum((1, 2)) - relevance.diagonal(dim1=1, dim2=2).sum(1)
    predicted = rows(z1 + z2).argmax(1)
    weights = (predicted.bincount()[predicted].double() + 50) ** -power
    return (weights * gamma).sum() / weights.sum()


def entropy(logits):
    p = rows(logits)
    return -torch.xlogy(p, p).sum(1).mean() / math.log(p.shape[1])


def balance(logits):
    return -(rows(logits).mean(0) + 1e-6).log().mean()


def bcdm_iteration(
    forward,
    generator_optimiser,
    heads_optimiser,
    labels,
    *,
    alpha=0.01,
    beta=0.01,
    k=4,
    temperature=1.8,
    source_weight=1.0,
    regulariser=entropy,
    power=0.0,
):
    """Steps A, B and C. `forward(with_source)` gives both heads' source and target logits."""

    def step(optimisers, with_source, cdd_weight):
        generator_optimiser.zero_grad()
        heads_optimiser.zero_grad()
        source, target = forward(with_source)
        loss = beta * sum(map(regulariser, target)) + cdd_weight * cdd(*target, power)
        for logits in source if with_source else ():
            loss += source_weight * F.cross_entropy(logits / temperature, labels, ignore_index=255)
        loss.backward()
        for optimiser in optimisers:
            optimiser.step()

    step([generator_optimiser, heads_optimiser], True, 0)
    step([heads_optimiser], True, -alpha)
    for _ in range(k):
        step([generator_optimiser], False, alpha)


def corrected_labels(verdicts, predicted):
    """Column ŷ of the whole K×K confusion matrix of each row."""
    xi, identity = verdicts.sigmoid(), torch.eye(verdicts.shape[1], dtype=verdicts.dtype)
    confusion = identity * xi[:, None] + (1 - identity) * ((1 - xi) / (len(identity) - 1))[:, None]
    return (confusion @ identity[predicted][..., None])[..., 0]


def adversarial(verdicts, predicted, labels=None):
    """Per row: against the true label or, with none, against the opposite of the predicted one."""
    identity = torch.eye(verdicts.shape[1], dtype=verdicts.dtype)
    wanted = (1 - identity[predicted]) / (len(identity) - 1) if labels is None else identity[labels]
    corrected = corrected_labels(verdicts, predicted)
    return F.binary_cross_entropy(corrected, wanted, reduction="none").sum(1)


def largest_difference(first, second):
    first, second = first.state_dict(), second.state_dict()
    assert first.keys() == second.keys()
    return max((first[key] - second[key]).abs().max().item() for key in first)

"""The papers' equations in plain PyTorch, with no shortcut and none of mmuda's losses or loop.

The tests compare mmuda's weights with what these give, and the benchmark its speed.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim import Optimizer


def rows(logits: Tensor) -> Tensor:
    """One row of probabilities per sample or pixel."""
    return logits.softmax(1).movedim(1, -1).flatten(0, -2)


def cdd(z1: Tensor, z2: Tensor, power: float = 0.0) -> Tensor:
    relevance = rows(z1)[:, :, None] * rows(z2)[:, None, :]
    gamma = relevance.sum((1, 2)) - relevance.diagonal(dim1=1, dim2=2).sum(1)
    if not power:
        return gamma.mean()
    predicted = rows(z1 + z2).argmax(1)
    weights = (predicted.bincount()[predicted].to(gamma) + 50) ** -power
    return (weights * gamma).sum() / weights.sum()


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1).mean() / math.log(logits.shape[1])


def balance(logits: Tensor) -> Tensor:
    return -(rows(logits).mean(0) + 1e-6).log().mean()


def bcdm_iteration(
    forward: Callable[[bool], Any],
    generator_optimiser: Optimizer,
    heads_optimiser: Optimizer,
    labels: Tensor,
    *,
    alpha: float = 0.01,
    beta: float = 0.01,
    k: int = 4,
    temperature: float = 1.8,
    source_weight: float = 1.0,
    regulariser: Callable[[Tensor], Tensor] = entropy,
    power: float = 0.0,
) -> None:
    """Steps A, B and C. `forward(with_source)` gives both heads' source and target logits."""

    def step(optimisers: Sequence[Optimizer], with_source: bool, cdd_weight: float) -> None:
        generator_optimiser.zero_grad()
        heads_optimiser.zero_grad()
        source, (z1, z2) = forward(with_source)
        loss = beta * (regulariser(z1) + regulariser(z2))
        if cdd_weight:
            loss += cdd_weight * cdd(z1, z2, power)
        for logits in source if with_source else ():
            loss += source_weight * F.cross_entropy(logits / temperature, labels, ignore_index=255)
        loss.backward()
        for optimiser in optimisers:
            optimiser.step()

    step([generator_optimiser, heads_optimiser], True, 0)
    step([heads_optimiser], True, -alpha)
    for _ in range(k):
        step([generator_optimiser], False, alpha)


def corrected_labels(verdicts: Tensor, predicted: Tensor) -> Tensor:
    """Column ŷ of the whole K×K confusion matrix of each row."""
    xi, identity = verdicts.sigmoid(), torch.eye(verdicts.shape[1]).to(verdicts)
    confusion = identity * xi[:, None] + (1 - identity) * ((1 - xi) / (len(identity) - 1))[:, None]
    return (confusion @ identity[predicted][..., None])[..., 0]


def adversarial(verdicts: Tensor, predicted: Tensor, labels: Tensor | None = None) -> Tensor:
    """Per row: against the true label or, with none, against the opposite of the predicted one."""
    identity = torch.eye(verdicts.shape[1]).to(verdicts)
    wanted = (1 - identity[predicted]) / (len(identity) - 1) if labels is None else identity[labels]
    corrected = corrected_labels(verdicts, predicted)
    return F.binary_cross_entropy(corrected, wanted, reduction="none").sum(1)

"""Regularisers of predictions that have no labels."""

import math

from torch import Tensor


def entropy(logits: Tensor) -> Tensor:
    """Entropy per sample over ln K: 0 for a certain prediction, 1 for a uniform one."""
    log_p = logits.log_softmax(1)
    return -(log_p.exp() * log_p).sum(1) / math.log(logits.shape[1])


def class_balance(logits: Tensor, valid: Tensor | None = None) -> Tensor:
    """−mean_k ln(batch mean of p[k]): one number, least when all classes are equally used."""
    p = logits.softmax(1).movedim(1, -1).flatten(0, -2)
    shares = p.mean(0) if valid is None else (p * valid.view(-1, 1)).sum(0) / valid.sum()
    return -(shares + 1e-6).log().mean()


def class_confusion(logits: Tensor) -> Tensor:
    """MCC: one number, the mean share of a class's probability that it splits with others."""
    p = logits.softmax(1)
    certainty = 1 + (-entropy(logits.detach()) * math.log(logits.shape[1])).exp()
    together = (p * certainty[:, None]).T @ p
    return 1 - (together.diagonal() / together.sum(1).clamp(min=1e-30)).mean()

"""Transferrable Prototypical Networks (Pan et al. 2019, https://arxiv.org/abs/1904.11227)."""

import math
from itertools import combinations
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.losses import (
    Term,
    cross_entropy,
    gaussian_kernels,
    squared_distances,
)
from mmuda.methods.interface.base import Terms
from mmuda.methods.interface.batch import LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.one_step import OneStep
from mmuda.registry import METHODS


@METHODS.register_module()
class TPN(OneStep):
    """Three sets of class means must agree: the source's, the target's and those of both.

    Args:
        threshold: a target sample joins its nearest source class above this probability.
    """

    name = "tpn"

    def __init__(self, threshold: float = 0.6, weight: float = 0.1, **common: Any) -> None:
        super().__init__(weight, **common)
        self.threshold = threshold

    def terms(self, net: Network, source: Output, target: Output, progress: float) -> Terms:
        assert isinstance(source.batch, LabelledBatch)
        features, labels = torch.cat([source.features, target.features]), source.batch.labels
        size, classes = len(labels), torch.arange(len(net.classes), device=labels.device)
        own = F.pad((labels == classes[:, None]).to(features.dtype), (0, size))  # K×N
        by_source = _log_p(features, own, own.any(1))
        confidence, guesses = by_source[size:].detach().exp().max(1)
        guessed = (guesses == classes[:, None]) & (confidence > self.threshold)
        theirs = F.pad(guessed.to(features.dtype), (size, 0))
        sets, shared = (own, theirs, own + theirs), theirs.any(1)

        kernel = gaussian_kernels(features)
        gaps = [_shares(first) - _shares(second) for first, second in combinations(sets, 2)]
        between = torch.stack([(gap @ kernel * gap).sum(1) for gap in gaps]).sum(0)
        pairs = combinations([_log_p(features, members, shared) for members in sets], 2)
        divergence = torch.stack([(a.exp() - b.exp()) * (a - b) / 2 for a, b in pairs]).sum((0, 2))
        return {
            "nearest": cross_entropy([by_source[:size]], labels),
            "classes": Term.mean_of(between, shared),
            "samples": Term.mean_of(divergence * shared.any()),
        }


def _shares(members: Tensor) -> Tensor:
    return members / members.sum(1, keepdim=True).clamp(min=1)


def _log_p(features: Tensor, members: Tensor, present: Tensor) -> Tensor:
    """By the distances to the class means. A class that is not `present` gets none."""
    distances = squared_distances(features, _shares(members) @ features)
    return torch.where(present, -distances / math.sqrt(features.shape[1]), -1e9).log_softmax(1)

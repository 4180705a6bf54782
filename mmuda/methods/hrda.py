"""HRDA's losses (Hoyer et al. 2022, https://arxiv.org/abs/2204.13132)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mmuda.losses import Term, weighted_cross_entropy
from mmuda.methods.combined import Combined
from mmuda.methods.interface.base import Terms
from mmuda.methods.interface.batch import LabelledBatch, WeightedBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.source_only import SourceOnly
from mmuda.registry import METHODS

_DETAIL_SHARE = 0.1


@METHODS.register_module()
class TwoScaleSourceOnly(SourceOnly):
    """HRDA's loss on the source alone, which is its baseline."""

    tasks = ("segmentation",)
    needs = frozenset({"two_scales"})

    def build(self, net: Network) -> None:
        if not hasattr(net.model, "with_random_detail"):
            raise ValueError("HRDA needs model.type=TwoScaleSegmentor")

    def source_loss(self, net: Network, batch: LabelledBatch) -> Terms:
        return two_scale_terms(net, batch, "src", self.source_weight)


@METHODS.register_module()
class HRDA(Combined):
    """Add-ons on a `TwoScaleSegmentor`. Each batch has a loss on its detail window too."""

    name = "hrda"

    def __init__(self, host: dict | None = None, name: str = "hrda", **combined: Any) -> None:
        super().__init__(host or dict(type="TwoScaleSourceOnly"), name=name, **combined)

    def view_loss(self, net: Network, key: str, view: Any) -> Terms:
        weight = getattr(self.host, "source_weight", 1.0) * self._addons[key].weight
        return two_scale_terms(net, view, key, weight)


def two_scale_terms(net: Network, batch: LabelledBatch, key: str, weight: float) -> Terms:
    """Each is a mean over all valid pixels, labelled or not, as in the authors' code."""
    drawn: list[Any] = []

    def fused(features: Sequence[Tensor]) -> list[Tensor]:
        drawn.extend(net.model.with_random_detail(features))
        return drawn[:1]

    with net.replacing_heads(fused):
        (whole,) = net.forward(batch).logits
    _, detail, window = drawn
    weights = batch.weights if isinstance(batch, WeightedBatch) else torch.ones_like(whole[:, 0])

    def loss(logits: Tensor, place: tuple[slice, ...]) -> Term:
        valid = None if batch.valid is None else batch.valid[:, *place]
        return weighted_cross_entropy([logits], batch.labels[:, *place], weights[:, *place], valid)

    return {
        key: (1 - _DETAIL_SHARE) * weight * loss(whole, ()),
        f"{key}_detail": _DETAIL_SHARE * weight * loss(detail, window),
    }

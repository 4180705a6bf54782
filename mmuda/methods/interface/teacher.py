"""A mean teacher (Tarvainen and Valpola 2017) that weighs its pseudo-labels."""

import random
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.losses import Term
from mmuda.methods.interface.base import require_choice
from mmuda.methods.interface.batch import Batch, WeightedBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.shadow import Shadow
from mmuda.utils import ranks

_SMALL_AREA = 2e-3  # of a batch. Smaller areas are mostly chance, and shift the logits less.


class Teacher(Shadow):
    """Gives pseudo-labels from an exponential moving average (EMA) of the network's weights.

    Args:
        decay: the EMA decay of the teacher's weights. It is 1 − 1/(step + 1) while that is less.
        weighting: every label weighs the "share" of the batch whose confidence reaches
            `threshold`, or each weighs its own "confidence".
        margins: shares of the rows, at the top and the bottom, whose labels weigh nothing.
        keeps_areas: shift each class's logit so that, over the batches, the labels give the class
            as many pixels as the starting weights would. Self-training can then move a class to
            other pixels, but cannot make it swell or wither.
        live_norms: as for `Shadow`.
        area_offsets: one for each class, added to the starting weights' logits before the areas
            to keep are counted.
        zooms: a segmentor's teacher sees each batch at one of these, and half of them mirrored.
            Over the batches the student learns what the views agree on, at one pass a batch.
    """

    shifts: Tensor

    def __init__(
        self,
        net: Network,
        decay: float = 0.999,
        weighting: str = "share",
        threshold: float = 0.968,
        margins: tuple[float, float] = (0, 0),
        keeps_areas: bool = False,
        live_norms: bool = True,
        area_offsets: Sequence[float] | None = None,
        zooms: Sequence[float] | None = None,
    ) -> None:
        super().__init__(net, live_norms)
        require_choice("weighting", weighting, "share", "confidence")
        if not all(0 <= share <= 1 for share in (decay, threshold, *margins)):
            raise ValueError("the teacher's decay, threshold and margins are shares from 0 to 1")
        if any(area_offsets or ()) and not keeps_areas:
            raise ValueError("area_offsets has no effect without keeps_areas")
        if zooms and (net.model.task != "segmentation" or min(zooms) <= 0):
            raise ValueError("the teacher's zooms are above 0, and for segmentation only")
        self.zooms = zooms
        self.area_offsets = area_offsets or [0] * len(net.classes)
        if len(self.area_offsets) != len(net.classes):
            raise ValueError(f"area_offsets needs a number for each of {len(net.classes)} classes")
        self.decay, self.weighting = decay, weighting
        self.threshold, self.margins = threshold, margins
        self.first = Shadow(net, live_norms) if keeps_areas else None
        if keeps_areas:
            self.register_buffer("shifts", torch.zeros(len(net.classes)))

    def copy(self, net: Network) -> None:
        super().copy(net)
        if self.first:
            self.first.copy(net)

    def follow(self, net: Network, step: int) -> None:
        self.approach(net, 1 - min(1 - 1 / (step + 1), self.decay))

    def label(self, batch: Batch) -> WeightedBatch:
        view = (random.choice(self.zooms), random.choice([[], [3]])) if self.zooms else None
        logits = _logits(self, batch, view)
        if self.first:
            logits = _shifted(logits, self.shifts)
            first = _shifted(_logits(self.first, batch, view), logits.new_tensor(self.area_offsets))
            wanted, given = (_areas(z, batch.valid) for z in (first, logits))
            self.shifts += (wanted - given) / (wanted + given + _SMALL_AREA)
        confidence, labels = logits.softmax(1).max(1)
        weights = confidence
        if self.weighting == "share":
            weights = self._confident_share(confidence, batch.valid).expand_as(labels).clone()
        if labels.ndim == 3:
            height = labels.shape[1]
            top, bottom = (round(share * height) for share in self.margins)
            weights[:, :top] = weights[:, height - bottom :] = 0
        return WeightedBatch(images=batch.images, valid=batch.valid, labels=labels, weights=weights)

    def _confident_share(self, confidence: Tensor, valid: Tensor | None) -> Tensor:
        valid = torch.ones_like(confidence, dtype=torch.bool) if valid is None else valid
        counts = torch.stack([((confidence >= self.threshold) & valid).sum(), valid.sum()])
        return Term(*ranks.summed(counts).to(confidence.dtype)).mean


def _logits(network: Shadow, batch: Batch, view: tuple[float, list[int]] | None) -> Tensor:
    """`view` is a zoom, and the axes to mirror."""
    if view is None:
        return network(batch).mean_logits
    (zoom, mirror), size = view, batch.images.shape[2:]
    zoomed = [round(zoom * side) for side in size]
    images = F.interpolate(batch.images.flip(mirror), zoomed, mode="bilinear")
    logits = network(Batch(images=images)).mean_logits.flip(mirror)
    return F.interpolate(logits, size, mode="bilinear")


def _shifted(logits: Tensor, by_class: Tensor) -> Tensor:
    return (logits.movedim(1, -1) + by_class).movedim(-1, 1)


def _areas(logits: Tensor, valid: Tensor | None) -> Tensor:
    """Each class's fraction of the predictions, over all ranks."""
    classes = logits.max(1).indices.flatten()
    counted = torch.ones_like(classes) if valid is None else valid.flatten().long()
    counts = ranks.summed(classes.new_zeros(logits.shape[1]).index_add(0, classes, counted))
    return counts / counts.sum()

"""A mean teacher with a confidence threshold (French et al. 2018, arxiv.org/abs/1706.05208)."""

import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from mmuda.losses import Term
from mmuda.methods.interface.base import Terms, Update
from mmuda.methods.interface.batch import Batch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.shadow import Shadow
from mmuda.methods.source_only import SourceOnly
from mmuda.registry import METHODS


@METHODS.register_module()
class MeanTeacher(SourceOnly):
    """On one view of the target, the network learns what its running mean says on another.

    Args:
        balance: weight of the term that keeps all classes in use.
        shift, noise: a view is moved by up to that share of its sides, and gets noise of that sd.
    """

    name = "mean_teacher"
    tasks = ("classification",)
    uses_target = True

    def __init__(
        self,
        weight: float = 3.0,
        threshold: float = 0.8,
        decay: float = 0.99,
        balance: float = 0.01,
        shift: float = 0.07,
        noise: float = 0.1,
        **supervised: Any,
    ) -> None:
        super().__init__(**supervised)
        self.weight, self.balance = float(weight), float(balance)
        self.threshold, self.decay, self.shift, self.noise = threshold, decay, shift, noise

    def build(self, net: Network) -> None:
        self.teacher = Shadow(net, live_norms=True)

    def start(self, net: Network) -> None:
        self.teacher.copy(net)

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        def target(batch: Batch) -> Terms:
            taught = self.teacher(self._view(batch)).mean_logits.softmax(1)
            p = net.forward(self._view(batch)).mean_logits.softmax(1)
            kept = (taught.max(1).values > self.threshold).to(p.dtype)
            shares, even = p.mean(0).clamp(1e-6, 1 - 1e-6), 1 / p.shape[1]
            uneven = -(even * shares.log() + (1 - even) * (1 - shares).log()).mean()
            return {
                "change": self.weight * Term.mean_of(kept * (p - taught).square().sum(1)),
                "bal": self.balance * Term.mean_of(kept * uneven),
            }

        yield Update(self.name, ("backbone", "heads"), partial(self.source_loss, net), target)
        self.teacher.approach(net, 1 - self.decay)

    def _view(self, batch: Batch) -> Batch:
        height, width = batch.images.shape[2:]
        rows, columns = round(self.shift * height), round(self.shift * width)
        padded = F.pad(batch.images, (columns, columns, rows, rows), "replicate")
        corners = [(random.randint(0, 2 * rows), random.randint(0, 2 * columns)) for _ in padded]
        images = torch.stack(
            [
                image[:, y : y + height, x : x + width]
                for image, (y, x) in zip(padded, corners, strict=True)
            ]
        )
        return Batch(images=images + self.noise * torch.randn_like(images))

"""What a hand-written iteration works on."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim import Optimizer

Pass = tuple[Tensor, list[Tensor]]  # the last features, and each head's logits at the labels' size


@dataclass
class Rig:
    """`method` is there for its settings and its discriminator only."""

    model: Any
    method: Any
    optimisers: dict[str, Optimizer]
    pixels: dict[str, Tensor]
    labels: Tensor

    def images(self, domain: str) -> Tensor:
        return (self.pixels[domain] - 127.5) / 127.5

    def forward(self, images: Tensor, backbone_moves: bool = True) -> Pass:
        with torch.set_grad_enabled(backbone_moves and torch.is_grad_enabled()):
            features = self.model.extract_feat(images)
        logits = self.model.coarse_logits(features)
        return features[-1], [self.model.resize_logits(z, images.shape[2:]) for z in logits]

    def forward_both(
        self, source: Tensor, target: Tensor, backbone_moves: bool = True
    ) -> tuple[Pass, Pass]:
        if not self.method.joint:
            return self.forward(source, backbone_moves), self.forward(target, backbone_moves)
        features, logits = self.forward(torch.cat([source, target]), backbone_moves)
        first, second = (
            (features[rows], [z[rows] for z in logits])
            for rows in (slice(len(source)), slice(len(source), None))
        )
        return first, second

    def source_loss(self, logits: list[Tensor]) -> Tensor:
        losses = [F.cross_entropy(z / self.method.temperature, self.labels) for z in logits]
        return self.method.source_weight * torch.stack(losses).sum()

    def descend(self, loss: Tensor, *parts: str) -> None:
        """The named parts' optimisers, or all, take a step."""
        optimisers = [self.optimisers[part] for part in parts or self.optimisers]
        weights = [p for optimiser in optimisers for p in optimiser.param_groups[0]["params"]]
        loss.backward(inputs=weights)
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()

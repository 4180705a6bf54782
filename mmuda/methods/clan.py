"""Category-Level Adversarial Network (Luo et al. 2019, https://arxiv.org/abs/1809.09478)."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda.losses import Term
from mmuda.methods.interface.base import Terms, Update
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.source_only import SourceOnly
from mmuda.models import MapDiscriminator
from mmuda.registry import METHODS

_LEAST_WEIGHT = 0.4


@METHODS.register_module()
class CLAN(SourceOnly):
    """An adversarial loss on the predicted maps, which weighs most where the heads disagree.

    Args:
        weight: of the network's adversarial loss.
        local_weight: how much their disagreement adds to a pixel's weight.
        diversity: weight of the cosine between the heads' parameters.
        warmup: the share of the stage in which all pixels weigh 1.
    """

    name = "clan"
    needs = frozenset({"distinct_heads"})
    tasks = ("segmentation",)
    uses_target = True

    def __init__(
        self,
        weight: float = 0.001,
        local_weight: float = 40.0,
        diversity: float = 0.02,
        warmup: float = 0.05,
        width: int = 64,
        **supervised: Any,
    ) -> None:
        super().__init__(**supervised)
        self.weight, self.diversity = float(weight), float(diversity)
        self.local_weight, self.warmup, self.width = local_weight, warmup, width

    def build(self, net: Network) -> None:
        self.discriminator = MapDiscriminator(len(net.classes), self.width)

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        fading, critic = 1 - progress, self.discriminator

        def surprise(verdicts: Tensor, batch: Batch) -> Tensor:
            """The discriminator's binary cross-entropy at each pixel, against the target label."""
            size = batch.images.shape[2:]
            return F.softplus(
                F.interpolate(verdicts, size, mode="bilinear", align_corners=True)[:, 0]
            )

        def source(batch: LabelledBatch) -> Terms:
            output = net.forward(batch)
            verdicts = critic((2 * output.mean_logits.detach()).softmax(1))
            first, second = (torch.cat([p.flatten() for p in h.parameters()]) for h in net.heads)
            alike = Term.of_batch(1 + F.cosine_similarity(first, second, 0), len(batch))
            return self.source_terms(output, batch) | {
                "alike": fading * self.diversity * alike,
                "is_source": Term.mean_of(surprise(-verdicts, batch), batch.valid),
            }

        def target(batch: Batch) -> Terms:
            z1, z2 = net.forward(batch).logits
            seen, weights = (z1 + z2).softmax(1), z1.new_ones(())
            if progress >= self.warmup:
                apart = 1 - F.cosine_similarity(z1.softmax(1), z2.softmax(1))
                weights = _LEAST_WEIGHT + self.local_weight * apart
            fooling = weights * surprise(-critic.fixed(seen), batch)
            telling = weights.detach() * surprise(critic(seen.detach()), batch)
            return {
                "adv": fading * self.weight * Term.mean_of(fooling, batch.valid),
                "is_target": Term.mean_of(telling, batch.valid),
            }

        yield Update(self.name, ("backbone", "heads", *self.own_parts()), source, target)

"""AdaptSegNet (Tsai et al. 2018, https://arxiv.org/abs/1802.10349)."""

from collections.abc import Iterator
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from mmuda.losses import Term, cross_entropy
from mmuda.methods.interface.base import Terms, Update
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.source_only import SourceOnly
from mmuda.models import DeepLabV2Head, MapDiscriminator
from mmuda.registry import METHODS

_AUXILIARY_SOURCE, _AUXILIARY_ADVERSARIAL = 0.1, 0.2  # shares of the main weights


@METHODS.register_module()
class AdaptSegNet(SourceOnly):
    """A discriminator tells the domains' predicted maps apart, and the network learns to stop it.

    Args:
        weight: of the network's adversarial loss.
        multi_level: add a head and a discriminator on the backbone's last output but one.
        width: the discriminators' first channels.
    """

    name = "adaptsegnet"
    tasks = ("segmentation",)
    uses_target = True

    def __init__(
        self, weight: float = 0.001, multi_level: bool = False, width: int = 64, **supervised: Any
    ) -> None:
        super().__init__(**supervised)
        self.weight, self.multi_level, self.width = float(weight), multi_level, width

    def build(self, net: Network) -> None:
        self.discriminator: Any = nn.ModuleList(
            MapDiscriminator(len(net.classes), self.width) for _ in range(1 + self.multi_level)
        )
        if self.multi_level:
            features = net.model.sample_features()
            if len(features) < 2:
                raise ValueError(
                    "multi_level needs two outputs, as with model.backbone.out_indices=(2,3)"
                )
            self.auxiliary = DeepLabV2Head(features[-2].shape[1], num_classes=len(net.classes))
            for branch in self.auxiliary.branches:
                nn.init.normal_(branch.get_parameter("weight"), std=0.01)

    def to_map(self, logits: Tensor) -> Tensor:
        """What a discriminator reads."""
        return logits.softmax(1)

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        def source(batch: LabelledBatch) -> Terms:
            output, levels = self._levels(net, batch)
            terms = self.source_terms(output, batch)
            if self.multi_level:
                terms["aux"] = _AUXILIARY_SOURCE * cross_entropy(levels[1:], batch.labels)
            for level, (logits, critic) in enumerate(zip(levels, self.discriminator, strict=True)):
                verdicts = critic(self.to_map(logits.detach()))
                terms[f"is_source{level}"] = 0.5 * Term.mean_of(F.softplus(-verdicts))
            return terms

        def target(batch: Batch) -> Terms:
            maps, terms = map(self.to_map, self._levels(net, batch)[1]), {}
            for level, (seen, critic) in enumerate(zip(maps, self.discriminator, strict=True)):
                weight = self.weight * (_AUXILIARY_ADVERSARIAL if level else 1)
                terms[f"adv{level}"] = weight * Term.mean_of(F.softplus(-critic.fixed(seen)))
                terms[f"is_target{level}"] = 0.5 * Term.mean_of(F.softplus(critic(seen.detach())))
            return terms

        yield Update(self.name, ("backbone", "heads", *self.own_parts()), source, target)

    def _levels(self, net: Network, batch: Batch) -> tuple[Output, list[Tensor]]:
        features = net.features(batch)
        output = net.classify(features, batch)
        levels = [output.mean_logits]
        if self.multi_level:
            coarse = self.auxiliary([features[-2].to(levels[0].dtype)])
            levels.append(net.model.resize_logits(coarse, batch.images.shape[2:]))
        return output, levels

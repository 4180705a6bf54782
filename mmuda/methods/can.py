"""Collaborative and Adversarial Network, and iCAN (Zhang et al., CVPR 2018)."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from mmuda.losses import Term, cross_entropy, reverse_gradient, weighted_cross_entropy
from mmuda.methods.dann import domain_cross_entropy
from mmuda.methods.interface.base import Terms, Update
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.rounds import InRounds
from mmuda.methods.interface.tally import Tally
from mmuda.methods.source_only import SourceOnly
from mmuda.registry import METHODS

_LAST_WEIGHT, _EARLIER_TOTAL = -0.5, 0.4  # as in the log of the authors' own run
_PROJECTED = 256
_UNSURE = 0.005  # iCAN keeps images whose domain probability is within about this of a half.


@METHODS.register_module()
class CAN(SourceOnly):
    """Each backbone stage has a discriminator. The early ones are helped, and the last is fooled.

    Args:
        weight: multiplies the discriminators' terms.
        hidden: the widths of each discriminator.
        first_phase: the fraction of the stage before the early stages' weights start to learn.
    """

    name = "can"
    tasks = ("classification",)
    uses_target = True
    needs = frozenset({"stage_outputs"})

    def __init__(
        self,
        weight: float = 1.0,
        hidden: tuple[int, int] = (3072, 2048),
        first_phase: float = 0.2,
        **supervised: Any,
    ) -> None:
        super().__init__(**supervised)
        self.weight, self.hidden, self.first_phase = float(weight), hidden, first_phase

    def build(self, net: Network) -> None:
        bands = len(getattr(net.model.data_preprocessor, "mean", "rgb"))
        with torch.no_grad(), net.in_modes(lambda _: False):
            blank = next(net.model.parameters()).new_zeros(1, bands, 32, 32)
            *earlier, last = (stage.shape[1] for stage in net.model.extract_feat(blank))
        if not earlier:
            raise ValueError("CAN reads every stage; set model.backbone.out_indices=(0,1,2,3)")
        self.discriminator = self._discriminator(last)
        self.collaborators = nn.ModuleList(
            nn.Sequential(nn.Linear(width, _PROJECTED), *self._discriminator(_PROJECTED))
            for width in earlier
        )
        # The last of the early stages gets what the others leave of the total.
        self.shares = nn.ParameterList(
            torch.tensor(_EARLIER_TOTAL / len(earlier)) for _ in earlier[1:]
        )

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        def both(source: LabelledBatch, target: Batch) -> Terms:
            joined = Batch(images=torch.cat([source.images, target.images]))
            features = net.features(joined)
            heads = (
                z.split([len(source), len(target)]) for z in net.classify(features, joined).logits
            )
            on_source, on_target = map(list, zip(*heads, strict=True))
            terms = self.class_terms(on_source, source, on_target, target)
            return terms | self._domain_terms(features, progress)

        learns_shares = progress >= self.first_phase
        own = [part for part in self.own_parts() if part != "shares" or learns_shares]
        yield Update(self.name, ("backbone", "heads", *own), both=both)

    def class_terms(
        self, on_source: list[Tensor], source: LabelledBatch, on_target: list[Tensor], target: Batch
    ) -> Terms:
        term = cross_entropy(on_source, source.labels, self.temperature)
        return {"src": self.source_weight * term}

    def _domain_terms(self, features: Any, progress: float) -> Terms:
        # The authors slow these weights down by 0.055^progress; here their gradient is scaled so.
        slowed = (w * 1 if progress >= self.first_phase else w.detach() for w in self.shares)
        shares = [reverse_gradient(w, -(0.055**progress)) for w in slowed]
        last = features[-1].new_tensor(_LAST_WEIGHT)
        weights = [*shares, _EARLIER_TOTAL - sum(shares, 0 * last), last]
        critics, terms = [*self.collaborators, self.discriminator], {}
        for number, (stage, critic, w) in enumerate(zip(features, critics, weights, strict=True)):
            stage = stage.to(next(critic.parameters()).dtype)
            steered = stage.detach().lerp(
                stage, (w.detach().sign() * math.tanh(5 * progress)).to(stage)
            )
            losses = w.abs() * domain_cross_entropy(critic(steered))
            terms[f"domain{number + 1}"] = self.weight * Term.mean_of(losses)
        return terms

    def _discriminator(self, inputs: int) -> nn.Sequential:
        first, second = self.hidden
        layers = [nn.Linear(inputs, first), nn.ReLU(), nn.Dropout(0.5)]
        layers += [nn.Linear(first, second), nn.ReLU(), nn.Dropout(0.5)]
        return nn.Sequential(*layers, nn.Linear(second, 1))


@METHODS.register_module()
class ICAN(InRounds, CAN):
    """CAN that, after its first phase, also learns confident labels whose domain is in doubt.

    Args:
        rounds: how often those labels are chosen anew. The authors do so in each epoch.
        share: their part of the class loss.
        unsure: how far from a half an image's domain probability may be.
    """

    reads_indices = True
    labels: Tensor
    trust: Tensor

    def __init__(
        self, rounds: int = 85, share: float = 0.125, unsure: float = _UNSURE, **can: Any
    ) -> None:
        super().__init__(**can)
        self.rounds, self.share, self.unsure = rounds, share, unsure

    def build(self, net: Network) -> None:
        super().build(net)
        self.register_buffer("labels", torch.zeros(len(self.whole_target), dtype=torch.long))
        self.register_buffer("trust", torch.zeros(len(self.whole_target)))
        self.hits = Tally(2)  # the right source predictions of the round, and all of them

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        later = (progress - self.first_phase) / (1 - self.first_phase)
        if later >= 0 and (number := int(later * self.rounds)) != self._round:
            self._round = number
            self._choose_labels(net)
        yield from super().updates(net, progress)

    def class_terms(
        self, on_source: list[Tensor], source: LabelledBatch, on_target: list[Tensor], target: Batch
    ) -> Terms:
        right = torch.stack(on_source).mean(0).argmax(1) == source.labels
        self.hits.values += torch.stack([right.sum(), torch.ones_like(right).sum()])
        terms = super().class_terms(on_source, source, on_target, target)
        labels, trust = self.labels[target.indices], self.trust[target.indices]
        taught = weighted_cross_entropy(on_target, labels, trust)
        share = self.share * self.trust.any()  # It is 0 while no label is trusted.
        return {
            "src": replace(terms["src"], total=(1 - share) * terms["src"].total),
            "tgt": self.source_weight * replace(taught, total=share * taught.total),
        }

    @torch.no_grad()
    def _choose_labels(self, net: Network) -> None:
        self.discriminator.eval()
        with net.in_modes(lambda _: False):
            rows = [
                (*output.mean_logits.softmax(1).max(1), self.discriminator(output.features)[:, 0])
                for output in map(net.forward, self.whole_target.batches())
            ]
        self.discriminator.train()
        confidence, labels, verdicts = map(torch.cat, zip(*rows, strict=True))
        right, seen = self.hits.values
        doubt = (0.8 - ((verdicts.sigmoid() - 0.5) / self.unsure) ** 4).relu()
        kept = (confidence >= (3 * right / seen.clamp(min=1)).sigmoid()) & (doubt > 0)
        # A random batch's mean of these is, on average, the mean over the kept images.
        self.trust.copy_(kept * (0.5 + doubt) * len(kept) / kept.sum().clamp(min=1))
        self.labels.copy_(labels)
        self.hits.values.zero_()

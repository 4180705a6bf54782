"""Adversarial-Learned Loss for Domain Adaptation (Chen et al. 2020).

https://arxiv.org/abs/2001.01046. In segmentation, each cell of the last feature map is a sample.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmuda import losses
from mmuda.losses import Statistic, Term
from mmuda.methods.interface.base import Terms, Update, require_choice
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.interface.thresholds import ClassThresholds
from mmuda.methods.source_only import SourceOnly
from mmuda.models import ALDAHead
from mmuda.registry import METHODS


@METHODS.register_module()
class ALDA(SourceOnly):
    """A discriminator learns how far to trust pseudo-labels, and the backbone to fool it.

    The arguments are explained in configs/alda/README.md.
    """

    name = "alda"
    uses_target = True

    def __init__(
        self,
        threshold: float = 0.9,
        class_thresholds: bool = False,
        hidden: int = 1024,
        dropout: float = 0.5,
        ramp: float = 10.0,
        reversal: float = 1.0,
        adversary: str | None = "correcting",
        adversarial_mean: str = "pooled",
        reg_weight: float = 1.0,
        target_loss: str = "unhinged",
        target_weight: float | None = None,
        ramp_target: bool = True,
        class_weight_power: float = 0.0,
        joint: bool = False,
        **supervised: Any,
    ) -> None:
        super().__init__(**supervised)
        require_choice("adversary", adversary, "correcting", "domain", None)
        require_choice("adversarial_mean", adversarial_mean, "pooled", "sum", "half")
        require_choice("target_loss", target_loss, "unhinged", "cross_entropy", "self_training")
        if adversary != "correcting" and target_loss != "self_training":
            raise ValueError(f"target_loss {target_loss!r} needs the 'correcting' adversary")
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold is a probability from 0 to 1, not {threshold}")
        self.threshold, self.class_thresholds = threshold, class_thresholds
        self.hidden, self.dropout = hidden, dropout
        self.ramp, self.reversal = float(ramp), float(reversal)
        self.adversary, self.adversarial_mean = adversary, adversarial_mean
        self.adversarial_weight = 0.5 if adversarial_mean == "half" else 1.0
        self.reg_weight, self.joint = float(reg_weight), joint
        self.target_loss, self.ramp_target = target_loss, ramp_target
        self.class_weight_power = float(class_weight_power)
        self.target_weight = None if target_weight is None else float(target_weight)

    def build(self, net: Network) -> None:
        self.classes = net.classes
        if self.adversary:
            outputs = len(net.classes) if self.adversary == "correcting" else 1
            self.discriminator = ALDAHead(net.feature_channels, self.hidden, outputs, self.dropout)
        if self.class_thresholds:
            self.thresholds = ClassThresholds(len(net.classes), self.threshold)

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        strength = math.tanh(self.ramp * progress)  # λ

        def source(batch: LabelledBatch) -> Terms:
            return self.on_source(net.forward(batch), batch, strength)

        def target(batch: Batch) -> Terms:
            return self.on_target(net.forward(batch), strength)

        def both(source_batch: LabelledBatch, target_batch: Batch) -> Terms:
            outputs = net.forward_both(source_batch, target_batch, self.joint)
            terms = self.on_source(outputs[0], source_batch, strength)
            terms |= self.on_target(outputs[1], strength)
            if pooled:
                terms["adv"] = terms.pop("adv_src").pooled_with(terms.pop("adv_tgt"))
            return terms

        pooled = self.adversary and self.adversarial_mean == "pooled"
        moves = ("backbone", "heads", "discriminator") if self.adversary else ("backbone", "heads")
        if pooled or self.joint:
            yield Update("alda", moves, both=both)
        else:
            yield Update("alda", moves, source, target)
        if self.class_thresholds:
            self.thresholds.advance()

    def on_source(self, output: Output, batch: LabelledBatch, strength: float) -> Terms:
        terms = self.source_terms(output, batch)
        labels = output.at_cells(batch.labels)
        labelled = labels != losses.ignored_label(output.cell_logits.shape[1])
        features, reversal = output.features, self.reversal * strength
        if self.adversary == "correcting":
            predicted = output.cell_logits.max(1).indices
            adversarial = self.discriminator.on_source(features, predicted, labels, reversal)
            terms["adv_src"] = self.adversarial_weight * Term.mean_of(adversarial, labelled)
            if self.reg_weight:
                terms["reg"] = self.reg_weight * self.discriminator.regulariser(features, labels)
        elif self.adversary == "domain":
            adversarial = F.softplus(-self.discriminator.verdicts(features, reversal)[:, 0])
            terms["adv_src"] = self.adversarial_weight * Term.mean_of(adversarial, labelled)
        return terms

    def on_target(self, output: Output, strength: float) -> Terms:
        logits, valid = output.cell_logits, output.valid_cells
        confidence, predicted = logits.detach().softmax(1).max(1)
        threshold = self.threshold
        if self.class_thresholds:
            threshold = self.thresholds(confidence, predicted, valid)
        kept = (confidence > threshold) & valid
        terms = self.kept_shares(kept, predicted, valid)

        xi = torch.ones_like(confidence)
        features, reversal = output.features, self.reversal * strength
        if self.adversary == "correcting":
            adversarial, trusted = self.discriminator.on_target(features, predicted, reversal)
            terms["adv_tgt"] = self.adversarial_weight * Term.mean_of(adversarial, kept)
            terms["xi"] = Statistic.mean_of(trusted, kept)
            xi = xi if self.target_loss == "self_training" else trusted
        elif self.adversary == "domain":
            adversarial = F.softplus(self.discriminator.verdicts(features, reversal)[:, 0])
            terms["adv_tgt"] = self.adversarial_weight * Term.mean_of(adversarial, valid)

        unhinged = self.target_loss == "unhinged"
        loss = losses.unhinged_loss if unhinged else losses.corrected_cross_entropy
        weight = 1 / len(self.classes) if self.target_weight is None else self.target_weight
        weight *= strength if self.ramp_target else 1
        shares = kept
        if self.class_weight_power:
            shares = losses.class_weights(
                logits, self.class_weight_power, valid=kept, pool=self.over_batch
            )
        return terms | {"tgt": weight * Term.mean_of(loss(logits, predicted, xi), shares)}

    def kept_shares(self, kept: Tensor, predicted: Tensor, valid: Tensor) -> Terms:
        shares = {"kept": Statistic.mean_of(kept.float(), valid)}
        if kept.ndim > 1:  # a classifier's batch has too few samples of a class
            for index, name in enumerate(self.classes):
                of_class = valid & (predicted == index)
                shares[f"kept_{name}"] = Statistic.mean_of(kept.float(), of_class)
        return shares

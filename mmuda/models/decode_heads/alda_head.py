"""ALDA's noise-correcting discriminator (Chen et al. 2020, https://arxiv.org/abs/2001.01046)."""

import torch
from torch import Tensor

from mmuda import losses
from mmuda.models.discriminator import Discriminator
from mmuda.registry import MODELS


@MODELS.register_module()
class ALDAHead(Discriminator):
    """Gives each sample a verdict for each class: how far to trust that class as its pseudo-label.

    The head learns to correct the source's predictions and to overturn the target's. The backbone
    gets that gradient reversed and multiplied by `reversal`.
    """

    def verdicts(self, features: Tensor, reversal: float) -> Tensor:
        return self(losses.reverse_gradient(features, reversal))

    def on_source(
        self, features: Tensor, predicted: Tensor, labels: Tensor, reversal: float
    ) -> Tensor:
        """Each sample's adversarial loss."""
        verdicts = self.verdicts(features, reversal)
        return losses.adversarial_loss(verdicts, predicted, predicted == labels)

    def on_target(
        self, features: Tensor, predicted: Tensor, reversal: float
    ) -> tuple[Tensor, Tensor]:
        """Each sample's adversarial loss, and the trust ξ in its pseudo-label."""
        verdicts = self.verdicts(features, reversal)
        is_right = torch.zeros_like(predicted, dtype=torch.bool)
        adversarial = losses.adversarial_loss(verdicts, predicted, is_right)
        return adversarial, losses.trust(verdicts.detach(), predicted)

    def regulariser(self, features: Tensor, labels: Tensor) -> losses.Term:
        """L_reg, which makes the head classify the source too. It does not reach the backbone."""
        return losses.cross_entropy([self(features.detach())], labels)

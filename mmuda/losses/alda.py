"""ALDA's losses (Chen et al. 2020), from one column of its confusion matrix.

The discriminator's output at the predicted class gives ξ = σ(d[ŷ]). The corrected label c has ξ
at ŷ and q = (1 − ξ)/(K − 1) everywhere else.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def trust(verdicts: Tensor, predicted: Tensor) -> Tensor:
    """ξ per sample. `verdicts` are the discriminator's K outputs."""
    return _at(verdicts, predicted).sigmoid()


def adversarial_loss(verdicts: Tensor, predicted: Tensor, is_right: Tensor) -> Tensor:
    """Binary cross-entropy of c: against one-hot ŷ where `is_right`, else against its opposite."""
    others = verdicts.shape[1] - 1
    verdict = _at(verdicts, predicted)
    log_xi, log_not_xi = F.logsigmoid(verdict), F.logsigmoid(-verdict)
    log_q = log_not_xi - math.log(others)
    log_not_q = log_xi if others == 1 else torch.log1p(-log_q.exp())
    right = log_xi + others * log_not_q
    wrong = log_not_xi + log_q + (others - 1) * log_not_q
    return -torch.where(is_right, right, wrong)


def unhinged_loss(logits: Tensor, predicted: Tensor, xi: Tensor) -> Tensor:
    """L_T per sample: 1 − c·p."""
    return 1 - _dot_corrected(_widened(logits).softmax(1), predicted, xi)


def corrected_cross_entropy(logits: Tensor, predicted: Tensor, xi: Tensor) -> Tensor:
    """−c·ln p per sample; with ξ = 1, the loss of plain self-training."""
    return -_dot_corrected(_widened(logits).log_softmax(1), predicted, xi)


def _dot_corrected(values: Tensor, predicted: Tensor, xi: Tensor) -> Tensor:
    own, xi = _at(values, predicted), xi.detach()
    return xi * own + (1 - xi) / (values.shape[1] - 1) * (values.sum(1) - own)


def _at(values: Tensor, classes: Tensor) -> Tensor:
    return _widened(values.gather(1, classes.unsqueeze(1)).squeeze(1))


def _widened(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))

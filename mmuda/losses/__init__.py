"""Losses as tensor functions.

Logits have the class axis at 1 and any trailing axes, so a pixel is just a sample.
"""

from mmuda.losses.alda import adversarial_loss, corrected_cross_entropy, trust, unhinged_loss
from mmuda.losses.cdd import cdd, class_weights
from mmuda.losses.cross_entropy import IGNORE, cross_entropy, ignored_label, weighted_cross_entropy
from mmuda.losses.discrepancies import l1_discrepancy, sliced_wasserstein
from mmuda.losses.entropy import class_balance, class_confusion, entropy
from mmuda.losses.kernels import gaussian_kernels, mmd, squared_distances
from mmuda.losses.overlap import soft_iou_loss
from mmuda.losses.reversal import reverse_gradient
from mmuda.losses.term import Statistic, Term

__all__ = [
    "IGNORE",
    "Statistic",
    "Term",
    "adversarial_loss",
    "cdd",
    "class_balance",
    "class_confusion",
    "class_weights",
    "corrected_cross_entropy",
    "cross_entropy",
    "entropy",
    "gaussian_kernels",
    "ignored_label",
    "l1_discrepancy",
    "mmd",
    "reverse_gradient",
    "sliced_wasserstein",
    "soft_iou_loss",
    "squared_distances",
    "trust",
    "unhinged_loss",
    "weighted_cross_entropy",
]

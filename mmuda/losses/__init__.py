"""Losses as tensor functions.

Logits have the class axis at 1 and any trailing axes, so a pixel is just a sample.
"""

from mmuda.losses.cdd import cdd, class_weights
from mmuda.losses.cross_entropy import cross_entropy
from mmuda.losses.entropy import class_balance, entropy
from mmuda.losses.term import Term

__all__ = ["Term", "cdd", "class_balance", "class_weights", "cross_entropy", "entropy"]

"""Self-training on confident pseudo-labels, as in ALDA's comparison (Chen et al. 2020)."""

from typing import Any

from mmuda.methods.alda import ALDA
from mmuda.registry import METHODS


@METHODS.register_module()
class SelfTraining(ALDA):
    """ALDA with no discriminator, and cross-entropy on the labels above `threshold`."""

    name = "self_training"

    def __init__(self, weight: float = 1.0, **alda: Any) -> None:
        super().__init__(adversary=None, target_loss="self_training", target_weight=weight, **alda)

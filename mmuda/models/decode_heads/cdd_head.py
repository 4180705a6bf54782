"""BCDM's classifier determinacy disparity (Li et al. 2021, https://arxiv.org/abs/2012.06995)."""

from collections.abc import Callable

from torch import Tensor, nn

from mmuda.losses import Term, cdd, class_weights
from mmuda.registry import MODELS


@MODELS.register_module()
class CDDHead(nn.Module):
    """Gives the mean of Γ = 1 − p1·p2 from two classifiers' logits. It has no parameters.

    Args:
        class_weight_power: above 0, the mean is weighted by `class_weights`.
    """

    def __init__(self, class_weight_power: float = 0.0) -> None:
        super().__init__()
        self.class_weight_power = class_weight_power

    def forward(
        self,
        z1: Tensor,
        z2: Tensor,
        valid: Tensor | None = None,
        pool: Callable[[Tensor], Tensor] | None = None,
    ) -> Term:
        """`valid` and `pool` are those of `class_weights`."""
        weights = valid
        if self.class_weight_power:
            weights = class_weights(z1 + z2, self.class_weight_power, valid=valid, pool=pool)
        return Term.mean_of(cdd(z1, z2), weights)

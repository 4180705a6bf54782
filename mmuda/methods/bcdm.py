"""Bi-Classifier Determinacy Maximization (Li et al. 2021, https://arxiv.org/abs/2012.06995)."""

from typing import Any

from mmuda.methods.network import Network
from mmuda.methods.three_steps import ThreeSteps
from mmuda.registry import METHODS


@METHODS.register_module()
class BCDM(ThreeSteps):
    """The heads learn to be undecided on the target, and the backbone to make them decide.

    Args:
        copy_first_head: start with two equal heads, as the released code does on several GPUs.
    """

    name = "bcdm"
    regularises_step_c = True

    def __init__(
        self,
        alpha: float = 0.01,
        beta: float = 0.01,
        k: int = 4,
        regulariser: str = "entropy",
        class_weight_power: float = 0.0,
        copy_first_head: bool = False,
        joint: bool = False,
        **supervised: Any,
    ) -> None:
        super().__init__(
            "cdd", alpha, beta, k, regulariser, class_weight_power, joint, **supervised
        )
        self.copy_first_head = copy_first_head

    def start(self, net: Network) -> None:
        if self.copy_first_head:
            net.heads[1].load_state_dict(net.heads[0].state_dict())

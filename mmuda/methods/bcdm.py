"""Bi-Classifier Determinacy Maximization (Li et al. 2021, https://arxiv.org/abs/2012.06995)."""

from collections.abc import Iterator
from typing import Any

from mmuda.methods.interface.base import Update
from mmuda.methods.interface.network import Network
from mmuda.methods.three_steps import ThreeSteps
from mmuda.registry import METHODS


@METHODS.register_module()
class BCDM(ThreeSteps):
    """The heads learn to be undecided on the target, and the backbone to make them decide.

    With the heads' probabilities p1 and p2 for a target sample, the classifier determinacy
    disparity (CDD) is Γ = 1 − p1·p2. It is 0 only where both are certain of the same class.
    `CDDHead` computes it, and `MethodStepsHook` runs the steps that `updates` yields.

    Args:
        alpha: the weight α of Γ.
        beta: the weight β of the regulariser R, which is the heads' "entropy" or class "balance".
        k: how often step C is repeated.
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

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        heads = ("heads", *self.own_parts())

        # A: train the backbone and both heads on the source.      min  CE(source) + β·R
        yield self.step(net, "A", ("backbone", *heads), weight=None)

        # B: train the heads to maximise Γ on the target.          min  CE(source) + β·R − α·Γ
        # The backbone does not move, so its pass is kept for the first step C.
        yield self.step(net, "B", heads, weight=-self.alpha, keep=self.k > 0)

        # C: train the backbone to minimise Γ, k times.            min  β·R + α·Γ
        for _ in range(self.k):
            yield self.step(net, "C", ("backbone",), weight=self.alpha)

"""Sliced Wasserstein Discrepancy (Lee et al. 2019, https://arxiv.org/abs/1903.04064)."""

from typing import Any

from mmuda.methods.three_steps import ThreeSteps
from mmuda.registry import METHODS


@METHODS.register_module()
class SWD(ThreeSteps):
    """The three steps on the distance between the heads' sets of predictions."""

    name = "swd"

    def __init__(self, **steps: Any) -> None:
        super().__init__("swd", **steps)

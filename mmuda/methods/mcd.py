"""Maximum Classifier Discrepancy (Saito et al. 2018, https://arxiv.org/abs/1712.02560)."""

from mmuda.methods.three_steps import ThreeSteps
from mmuda.registry import METHODS


@METHODS.register_module()
class MCD(ThreeSteps):
    """The three steps on the mean absolute difference of the heads' probabilities."""

    name = "mcd"

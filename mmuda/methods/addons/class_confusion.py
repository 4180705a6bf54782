"""Minimum class confusion (MCC; Jin et al. 2020, https://arxiv.org/abs/1912.03699)."""

import torch

from mmuda.losses import Term, class_confusion
from mmuda.methods.addons.base import AddOn
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.registry import ADDONS


@ADDONS.register_module()
class ClassConfusion(AddOn):
    """It favours using every class, and so harms where the target lacks most of them."""

    tasks = ("classification",)

    def __init__(self, weight: float = 1.0, temperature: float = 2.5) -> None:
        super().__init__(weight)
        if temperature <= 0:
            raise ValueError(f"temperature must be above 0, not {temperature}")
        self.temperature = temperature

    def view(self, net: Network, source: LabelledBatch, target: Batch) -> Batch:
        return target

    def loss(self, output: Output, view: Batch) -> Term:
        total = torch.stack([class_confusion(z / self.temperature) for z in output.logits]).sum()
        return self.weight * Term.of_batch(total, len(view))

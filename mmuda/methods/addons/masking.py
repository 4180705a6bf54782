"""Masked image consistency (MIC; Hoyer et al. 2023, https://arxiv.org/abs/2212.01322)."""

import math
from dataclasses import replace

import torch

from mmuda.methods.addons.base import AddOn
from mmuda.methods.addons.distortion import Distortion
from mmuda.methods.interface.batch import Batch, LabelledBatch, WeightedBatch
from mmuda.methods.interface.network import Network
from mmuda.registry import ADDONS


@ADDONS.register_module()
class MaskedConsistency(AddOn):
    """The student must give the teacher's labels of a target image that is mostly hidden.

    Args:
        ratio: each square block is hidden with this probability.
        blocks: so many fit along the shorter side.
        distortion: arguments of the `Distortion` that comes first.
    """

    needs_labels = True
    new_images = 1

    def __init__(
        self, weight: float = 1.0, ratio: float = 0.7, blocks: int = 16, **distortion: float
    ) -> None:
        super().__init__(weight)
        if not 0 <= ratio < 1 or blocks < 1:
            raise ValueError("ratio is a probability below 1, and blocks a count from 1")
        self.ratio, self.blocks, self.distort = ratio, blocks, Distortion(**distortion)

    def view(self, net: Network, source: LabelledBatch, target: WeightedBatch) -> Batch:
        images = self.distort(net, target.images)
        count, _, height, width = images.shape
        side = max(round(min(height, width) / self.blocks), 1)
        grid = (count, 1, math.ceil(height / side), math.ceil(width / side))
        shown = torch.rand(grid, device=images.device) >= self.ratio
        shown = shown.repeat_interleave(side, 2).repeat_interleave(side, 3)
        return replace(target, images=images * shown[..., :height, :width])

"""Fourier Domain Adaptation (Yang and Soatto 2020, https://arxiv.org/abs/2004.05498)."""

from dataclasses import replace

import torch
import torch.nn.functional as F

from mmuda.losses import Term, entropy
from mmuda.methods.addons.base import AddOn
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.registry import ADDONS


@ADDONS.register_module()
class FourierStyle(AddOn):
    """Each source image takes a target image's amplitudes up to ⌊beta · shorter side⌋ cycles."""

    cost = 0
    new_images = 1

    def __init__(self, beta: float = 0.01) -> None:
        super().__init__()
        if not 0 <= beta <= 0.5:
            raise ValueError(f"beta is from 0 to 0.5, not {beta}")
        self.beta = beta

    def restyle(self, net: Network, source: LabelledBatch, target: Batch) -> LabelledBatch:
        size, device = source.images.shape[2:], source.images.device
        styles = F.interpolate(target.images, size, mode="bilinear")
        own, style = (torch.fft.rfft2(net.to_pixels(x)) for x in (source.images, styles))
        rows, columns = (torch.arange(side, device=device) for side in own.shape[2:])
        reach = int(self.beta * min(size))
        low = (rows.minimum(size[0] - rows) <= reach)[:, None] & (columns <= reach)
        spectrum = torch.where(low, torch.polar(style.abs(), own.angle()), own)
        return replace(source, images=net.from_pixels(torch.fft.irfft2(spectrum, size)))


@ADDONS.register_module()
class RobustEntropy(AddOn):
    """The target's entropy H, as (H² + 1e-8)², which leaves confident pixels alone."""

    def __init__(self, weight: float = 0.005) -> None:
        super().__init__(weight)

    def view(self, net: Network, source: LabelledBatch, target: Batch) -> Batch:
        return target

    def loss(self, output: Output, view: Batch) -> Term:
        penalties = torch.stack([(entropy(z) ** 2 + 1e-8) ** 2 for z in output.logits]).sum(0)
        return self.weight * Term.mean_of(penalties, view.valid)

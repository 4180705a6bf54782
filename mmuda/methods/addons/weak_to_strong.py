"""Weak-to-strong self-training (FixMatch; Sohn et al. 2020, https://arxiv.org/abs/2001.07685)."""

from contextlib import nullcontext
from dataclasses import replace

import torch
from torch import Tensor

from mmuda.datasets.varying import vary_intensity
from mmuda.losses import IGNORE, Term, cross_entropy, soft_iou_loss
from mmuda.methods.addons.base import AddOn, alike_for
from mmuda.methods.interface.batch import Batch, LabelledBatch, WeightedBatch
from mmuda.methods.interface.looks import vary_looks
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.registry import ADDONS


@ADDONS.register_module()
class WeakToStrong(AddOn):
    """The student must give the teacher's labels of a target image whose intensities are varied.

    Every pixel counts: a confidence threshold would drop most of a thin object.

    Args:
        iou_weight: of a soft IoU loss beside the cross-entropy, which keeps small classes alive.
        repeatable: on a CPU, always vary an image in the same way, so that its features are cached.
        varies_looks: use the stronger `vary_looks`, which is never repeatable.
    """

    tasks = ("segmentation",)
    needs_labels = True
    new_images = 1

    def __init__(
        self,
        weight: float = 1.0,
        iou_weight: float = 0.25,
        repeatable: bool = True,
        varies_looks: bool = False,
    ) -> None:
        super().__init__(weight)
        self.iou_weight, self.repeatable = float(iou_weight), repeatable
        self.varies_looks = varies_looks

    def view(self, net: Network, source: LabelledBatch, target: WeightedBatch) -> Batch:
        return self.varied(net, target)

    def varied(self, net: Network, target: WeightedBatch) -> WeightedBatch:
        pixels = net.to_pixels(target.images)
        pixels = (
            vary_looks(pixels) if self.varies_looks else self._each_varied(target.images, pixels)
        )
        valid, labels = target.valid, target.labels
        labels = labels if valid is None else torch.where(valid, labels, IGNORE)
        return replace(target, images=net.from_pixels(pixels), labels=labels)

    def _each_varied(self, images: Tensor, pixels: Tensor) -> Tensor:
        varied = []
        for image, own in zip(images, pixels, strict=True):
            with alike_for(image) if self.repeatable else nullcontext():
                varied.append(vary_intensity(own))
        return torch.stack(varied)

    def loss(self, output: Output, view: WeightedBatch) -> Term:
        logits, labels = output.coarsely(view.labels, alternating=True)
        overlap = len(logits) * soft_iou_loss(torch.stack(logits).mean(0), labels)
        total = cross_entropy(logits, labels).mean + self.iou_weight * overlap
        return self.weight * Term.of_batch(total, len(view))

"""Cross-domain class mixing (DACS; Tranheden et al. 2021, https://arxiv.org/abs/2007.08702)."""

import torch
from torch import Tensor

from mmuda.losses import IGNORE
from mmuda.methods.addons.base import AddOn
from mmuda.methods.addons.distortion import Distortion
from mmuda.methods.interface.batch import Batch, LabelledBatch, WeightedBatch
from mmuda.methods.interface.network import Network
from mmuda.registry import ADDONS
from mmuda.utils import ranks
from mmuda.utils.errors import UserError


@ADDONS.register_module()
class ClassMix(AddOn):
    """Half of the source's classes are pasted on the target. Other arguments are `Distortion`'s."""

    tasks = ("segmentation",)
    needs_labels = True
    needs = frozenset({"equal_crops"})
    new_images = 1

    def __init__(self, weight: float = 1.0, **distortion: float) -> None:
        super().__init__(weight)
        self.distort = Distortion(**distortion)

    def view(self, net: Network, source: LabelledBatch, target: WeightedBatch) -> Batch:
        if source.images.shape != target.images.shape:
            raise UserError("ClassMix needs both domains' images at one size. Crop them alike.")
        pasted = _half_of_the_classes(source.labels)
        valid = None
        if source.valid is not None or target.valid is not None:
            whole = torch.ones_like(pasted)
            front, back = (whole if b.valid is None else b.valid for b in (source, target))
            valid = torch.where(pasted, front, back)
        return WeightedBatch(
            images=self.distort(net, torch.where(pasted[:, None], source.images, target.images)),
            labels=torch.where(pasted, source.labels, target.labels),
            weights=torch.where(pasted, 1, target.weights),
            valid=valid,
        )


def _half_of_the_classes(labels: Tensor) -> Tensor:
    """A mask per image. As in the released code, the values are the whole batch's, IGNORE too."""
    present = ranks.summed(labels.new_zeros(IGNORE + 1).scatter_(0, labels.flatten(), 1)) > 0
    lots = torch.rand(len(labels), IGNORE + 1, device=labels.device).masked_fill(~present, 1)
    chosen = lots.argsort(1).argsort(1) < (present.sum() + 1) // 2
    return chosen.gather(1, labels.flatten(1)).view_as(labels)

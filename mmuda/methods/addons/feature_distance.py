"""Feature distance (DAFormer; Hoyer et al. 2022, https://arxiv.org/abs/2111.14887)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from mmuda.losses import Term
from mmuda.methods.addons.base import AddOn
from mmuda.methods.interface.batch import LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.interface.shadow import Shadow
from mmuda.registry import ADDONS
from mmuda.utils.errors import some


@ADDONS.register_module()
class FeatureDistance(AddOn):
    """Holds the source's features near those of the backbone that the stage began with.

    Args:
        classes: by name, those that the pretraining knows; by default, all.
        purity: a cell counts if one of them covers so much of it.
    """

    tasks = ("segmentation",)
    cost = 1

    def __init__(
        self, weight: float = 0.005, classes: Sequence[str] | None = None, purity: float = 0.75
    ) -> None:
        super().__init__(weight)
        self.classes, self.purity = classes, purity

    def build(self, net: Network) -> None:
        if unknown := set(self.classes or ()) - set(net.classes):
            raise ValueError(f"the source has no class {some(unknown)}: {some(net.classes, 30)}")
        self.ids = [net.classes.index(name) for name in self.classes or net.classes]
        self.reference = Shadow(net, live_norms=False)

    def start(self, net: Network) -> None:
        self.reference.copy(net)

    def source_loss(self, output: Output, batch: LabelledBatch) -> Term:
        features = output.features
        height, width = features.shape[2:]
        areas = torch.stack([batch.labels == index for index in self.ids], 1).float()
        pure = F.adaptive_avg_pool2d(areas, (height, width)).amax(1) >= self.purity
        distances = torch.linalg.vector_norm(features - self.reference.features(batch), dim=1)
        return self.weight * Term.mean_of(distances, pure)

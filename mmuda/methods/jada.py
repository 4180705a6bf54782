"""Joint Adversarial Domain Adaptation (Li et al., ACM Multimedia 2019)."""

from typing import Any

from mmuda.losses import Term, l1_discrepancy, reverse_gradient
from mmuda.methods.dann import DANN
from mmuda.methods.interface.base import Terms, require_two_heads
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.models import Discriminator
from mmuda.registry import METHODS


@METHODS.register_module()
class JADA(DANN):
    """DANN and MCD in one step: the heads raise their discrepancy, and the backbone lowers it."""

    name = "jada"
    needs = frozenset({"distinct_heads"})

    def __init__(self, ramp: float = 5.0, **common: Any) -> None:
        super().__init__(ramp=ramp, **common)

    def build(self, net: Network) -> None:
        require_two_heads(self, net)
        self.discriminator = Discriminator(net.feature_channels, self.hidden, 1)

    def terms(self, net: Network, source: Output, target: Output, progress: float) -> Terms:
        features = reverse_gradient(target.last_features, self.strength(progress))
        apart = Term.mean_of(l1_discrepancy(*net.classify([features], target.batch).logits))
        return super().terms(net, source, target, progress) | {"l1": -1 * apart}

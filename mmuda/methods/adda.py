"""Adversarial Discriminative Domain Adaptation (Tzeng et al. 2017, arxiv.org/abs/1702.05464)."""

from collections.abc import Iterator

from mmuda.methods.dann import DANN
from mmuda.methods.interface.base import Terms, Update
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.shadow import Shadow
from mmuda.registry import METHODS


@METHODS.register_module()
class ADDA(DANN):
    """The backbone learns to give the target the features that the first stage gave the source."""

    name = "adda"

    def build(self, net: Network) -> None:
        super().build(net)
        self.source_network = Shadow(net, live_norms=False)

    def start(self, net: Network) -> None:
        self.source_network.copy(net)

    def strength(self, progress: float) -> float:
        return 2 * super().strength(progress)

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        def both(source: LabelledBatch, target: Batch) -> Terms:
            outputs = self.source_network(source), net.forward(target)
            return self.weighted(self.terms(net, *outputs, progress))

        # The source's features have no dropout, so the discriminator would know the target's by it.
        # Around the whole update, since a checkpointed backbone runs again in the backward pass.
        with net.evaluating_heads(), net.without_dropout():
            yield Update(self.name, ("backbone", "discriminator"), both=both)

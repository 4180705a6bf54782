"""Supervised training: the first stage of a recipe, its baseline and its oracle."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from mmuda.losses import cross_entropy
from mmuda.methods.base import Method, Terms, Update
from mmuda.methods.batch import LabelledBatch
from mmuda.methods.network import Network
from mmuda.methods.output import Output
from mmuda.registry import METHODS


@METHODS.register_module()
class SourceOnly(Method):
    """Cross-entropy on the source.

    Args:
        temperature: divides the source logits.
        source_weight: multiplies the sum over the heads; 0.5 makes it their mean.
    """

    name: ClassVar[str] = "source_only"
    uses_target: ClassVar[bool] = False

    def __init__(self, temperature: float = 1.0, source_weight: float = 1.0) -> None:
        super().__init__()
        if temperature <= 0:
            raise ValueError(f"temperature must be above 0, not {temperature}")
        self.temperature = temperature
        self.source_weight = float(source_weight)

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        yield Update("source", ("backbone", "heads"), source=partial(self.source_loss, net))

    def source_loss(self, net: Network, batch: LabelledBatch) -> Terms:
        return self.source_terms(net.forward(batch), batch)

    def source_terms(self, output: Output, batch: LabelledBatch) -> Terms:
        loss = cross_entropy(output.logits, batch.labels, self.temperature)
        return {"src": self.source_weight * loss}


@METHODS.register_module()
class Oracle(SourceOnly):
    """The same training, named for a config whose labelled data is the target's."""

    name = "oracle"

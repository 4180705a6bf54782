"""Methods that add terms to the source's loss, and move every part on the sum."""

from collections.abc import Iterator
from typing import Any, ClassVar

from mmuda.methods.interface.base import Terms, Update
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.source_only import SourceOnly


class OneStep(SourceOnly):
    """Base class.

    Args:
        weight: multiplies all the added terms.
        joint: pass both domains through the network as one batch.
    """

    tasks: ClassVar[tuple[str, ...]] = ("classification",)
    uses_target = True

    def __init__(self, weight: float = 1.0, joint: bool = True, **supervised: Any) -> None:
        super().__init__(**supervised)
        self.weight, self.joint = float(weight), joint

    def terms(self, net: Network, source: Output, target: Output, progress: float) -> Terms:
        raise NotImplementedError

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        def both(source: LabelledBatch, target: Batch) -> Terms:
            outputs = net.forward_both(source, target, self.joint)
            terms = self.source_terms(outputs[0], source)
            return terms | self.weighted(self.terms(net, *outputs, progress))

        yield Update(self.name, ("backbone", "heads", *self.own_parts()), both=both)

    def weighted(self, terms: Terms) -> Terms:
        return {key: self.weight * term for key, term in terms.items()}

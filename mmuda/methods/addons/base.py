"""What an add-on may do. Each overrides one or two of these."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

from torch import Tensor, nn

from mmuda.losses import Term, weighted_cross_entropy
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.models.feature_cache import digest
from mmuda.utils.seeding import derive_seed, seeded


def alike_for(image: Tensor) -> AbstractContextManager:
    """On a CPU, random draws inside it depend on `image` alone, so that its features are cached."""
    return seeded(derive_seed(digest([image]))) if image.is_cpu else nullcontext()


class AddOn(nn.Module):
    """`weight` multiplies its loss."""

    tasks: ClassVar[tuple[str, ...]] = ("segmentation", "classification")
    needs_labels: ClassVar[bool] = False  # if so, `view` is given the teacher's `WeightedBatch`
    needs: frozenset[str] = frozenset()  # as `Method.needs`
    cost: ClassVar[float] = 3  # as `Method.cost`
    new_images: float = 0  # as `Method.new_images`

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = float(weight)

    def build(self, net: Network) -> None:
        """As `Method.build`."""

    def start(self, net: Network) -> None:
        """As `Method.start`."""

    def restyle(self, net: Network, source: LabelledBatch, target: Batch) -> LabelledBatch:
        """The source batch that the host and the add-ons see."""
        return source

    def view(self, net: Network, source: LabelledBatch, target: Any) -> Batch | None:
        """One more batch for the network, on whose output `loss` is taken."""
        return None

    def loss(self, output: Output, view: Any) -> Term:
        term = weighted_cross_entropy(output.logits, view.labels, view.weights, view.valid)
        return self.weight * term

    def source_loss(self, output: Output, batch: LabelledBatch) -> Term | None:
        """A term on the host's own pass over the source."""
        return None

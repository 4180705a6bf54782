"""Learning the labels that another model gave the target."""

from collections.abc import Iterator
from functools import partial

from mmuda.methods.interface.base import Update
from mmuda.methods.interface.network import Network
from mmuda.methods.source_only import SourceOnly
from mmuda.registry import METHODS


@METHODS.register_module()
class Distil(SourceOnly):
    """The supervised loss on the stream `taught`, which `mmuda distill` makes."""

    name = "distilled"
    uses_source = False

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        taught = partial(self.source_loss, net)
        yield Update(self.name, ("backbone", "heads"), views={"taught": taught})

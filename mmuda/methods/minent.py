"""Entropy minimisation (Grandvalet and Bengio 2004; Vu et al. 2019 for segmentation)."""

from collections.abc import Iterator
from functools import partial

from mmuda.losses import Term, entropy
from mmuda.methods.interface.base import Terms, Update
from mmuda.methods.interface.batch import Batch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.one_step import OneStep
from mmuda.registry import METHODS


@METHODS.register_module()
class MinEnt(OneStep):
    """The mean entropy of the target's predictions, over ln K."""

    name = "minent"
    tasks = ("segmentation", "classification")

    def terms(self, net: Network, source: Output, target: Output, progress: float) -> Terms:
        return self.target_terms(target)

    def target_terms(self, target: Output) -> Terms:
        return {"ent": Term.mean_of(entropy(target.mean_logits), target.batch.valid)}

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        def target(batch: Batch) -> Terms:
            return self.weighted(self.target_terms(net.forward(batch)))

        if self.joint and net.model.task == "classification":
            yield from super().updates(net, progress)
        else:  # one domain's graph at a time
            yield Update(self.name, ("backbone", "heads"), partial(self.source_loss, net), target)

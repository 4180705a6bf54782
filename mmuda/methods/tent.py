"""Test entropy minimisation (TENT; Wang et al. 2021, https://arxiv.org/abs/2006.10726)."""

import math
from collections.abc import Iterator

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmuda.losses import Term, entropy
from mmuda.methods.interface.base import Terms, Update
from mmuda.methods.interface.batch import Batch
from mmuda.methods.interface.network import Network
from mmuda.methods.source_only import SourceOnly
from mmuda.models.freezing import frozen
from mmuda.registry import METHODS

_NORMS = (_BatchNorm, nn.GroupNorm, nn.LayerNorm)


@METHODS.register_module()
class TENT(SourceOnly):
    """The normalisation layers' scales and shifts alone learn to lower the target's entropy.

    BatchNorm uses each batch's statistics. The paper adapts while it predicts. Here the weights
    and BatchNorm's running statistics are kept, so that the result is a fixed model.
    """

    name = "tent"
    uses_source, uses_target, trains_norms = False, True, True

    @property
    def cost(self) -> float:
        return 2

    def build(self, net: Network) -> None:
        layers = (m for m in net.model.parts()["backbone"].modules() if isinstance(m, _NORMS))
        self._moved = {p for layer in layers for p in layer.parameters() if p.requires_grad}
        if not self._moved:
            raise ValueError("TENT needs a normalisation layer with a scale that is not frozen")

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        def target(batch: Batch) -> Terms:
            logits = net.forward(batch).mean_logits
            return {"ent": math.log(logits.shape[1]) * Term.mean_of(entropy(logits), batch.valid)}

        rest = (p for p in net.model.parameters() if p not in self._moved)
        with frozen(rest), net.in_modes(lambda m: isinstance(m, _BatchNorm)):
            yield Update(self.name, ("backbone",), target=target)

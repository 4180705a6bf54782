"""Bi-Classifier Determinacy Maximization (Li et al. 2021, https://arxiv.org/abs/2012.06995)."""

from collections.abc import Iterator
from functools import partial

from torch import Tensor

from mmuda.losses import Term, cdd, class_balance, class_weights, entropy
from mmuda.methods.base import Terms, Update
from mmuda.methods.batch import Batch
from mmuda.methods.network import Network
from mmuda.methods.source_only import SourceOnly
from mmuda.registry import METHODS


@METHODS.register_module()
class BCDM(SourceOnly):
    """The heads learn to be undecided on the target, and the backbone to make them decide.

    Args:
        alpha: weight of CDD.
        beta: weight of the regulariser R.
        k: repeats of step C.
        regulariser: R, "entropy" or "balance".
        class_weight_power: above 0, CDD is a mean weighted by `class_weights`. Not in the paper.
        copy_first_head: start with two equal heads, as the released code does on several GPUs.
    """

    name = "bcdm"
    uses_target = True

    def __init__(
        self,
        alpha: float = 0.01,
        beta: float = 0.01,
        k: int = 4,
        regulariser: str = "entropy",
        class_weight_power: float = 0.0,
        copy_first_head: bool = False,
        temperature: float = 1.0,
        source_weight: float = 1.0,
    ) -> None:
        super().__init__(temperature, source_weight)
        if regulariser not in ("entropy", "balance"):
            raise ValueError(f"regulariser is 'entropy' or 'balance', not {regulariser!r}")
        if not isinstance(k, int) or k < 0:
            raise ValueError(f"k is a whole number from 0, not {k!r}")
        self.alpha, self.beta, self.k = float(alpha), float(beta), k
        self.regulariser = regulariser
        self.class_weight_power = float(class_weight_power)
        self.copy_first_head = copy_first_head

    @property
    def cost(self) -> float:
        return (7 if self.beta else 4) + max(3 * self.k, 1)

    def start(self, net: Network) -> None:
        if self.copy_first_head:
            net.heads[1].load_state_dict(net.heads[0].state_dict())

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        source = partial(self.source_loss, net)

        def step_a(batch: Batch) -> Terms:
            return self.regularise(net.logits(net.features(batch), batch), batch)

        def step_b(batch: Batch) -> Terms:
            # B leaves the backbone as it is, so the first C can use this pass.
            logits = net.logits(net.features(batch, keep=self.k > 0), batch)
            return self.regularise(logits, batch) | {"cdd": -self.alpha * self.cdd(logits, batch)}

        def step_c(batch: Batch) -> Terms:
            logits = net.logits(net.features(batch), batch)
            return self.regularise(logits, batch) | {"cdd": self.alpha * self.cdd(logits, batch)}

        yield Update("A", ("backbone", "heads"), source, step_a if self.beta else None)
        yield Update("B", ("heads",), source, step_b)
        for _ in range(self.k):
            yield Update("C", ("backbone",), target=step_c)

    def cdd(self, logits: list[Tensor], batch: Batch) -> Term:
        z1, z2 = logits
        weights = batch.valid
        if self.class_weight_power:
            weights = class_weights(z1 + z2, self.class_weight_power, valid=batch.valid)
        return Term.mean_of(cdd(z1, z2), weights)

    def regularise(self, logits: list[Tensor], batch: Batch) -> Terms:
        if not self.beta:
            return {}
        z1, z2 = logits
        if self.regulariser == "entropy":
            return {"ent": self.beta * Term.mean_of(entropy(z1) + entropy(z2), batch.valid)}
        balance = class_balance(z1, batch.valid) + class_balance(z2, batch.valid)
        return {"bal": self.beta * Term(balance * len(batch), len(batch))}

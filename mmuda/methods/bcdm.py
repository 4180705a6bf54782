"""Bi-Classifier Determinacy Maximization (Li et al. 2021, https://arxiv.org/abs/2012.06995)."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor

from mmuda.losses import Term, cdd, class_balance, class_weights, entropy
from mmuda.methods.base import Terms, Update, require_choice
from mmuda.methods.batch import Batch, LabelledBatch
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
        joint: pass both domains as one batch in every step, as the classification code does.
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
        joint: bool = False,
        **supervised: Any,
    ) -> None:
        super().__init__(**supervised)
        require_choice("regulariser", regulariser, "entropy", "balance")
        if not isinstance(k, int) or k < 0:
            raise ValueError(f"k is a whole number from 0, not {k!r}")
        self.alpha, self.beta, self.k = float(alpha), float(beta), k
        self.regulariser = regulariser
        self.class_weight_power = float(class_weight_power)
        self.copy_first_head, self.joint = copy_first_head, joint

    @property
    def cost(self) -> float:
        if self.joint:
            return 8 + 6 * self.k
        return (7 if self.beta else 4) + max(3 * self.k, 1)

    def build(self, net: Network) -> None:
        if len(net.heads) != 2:
            raise ValueError("BCDM needs two heads; set model.num_heads=2")

    def start(self, net: Network) -> None:
        if self.copy_first_head:
            net.heads[1].load_state_dict(net.heads[0].state_dict())

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        yield self.step(net, "A", ("backbone", "heads"), cdd_weight=None)
        # B leaves the backbone as it is, so the first C can use its pass.
        yield self.step(net, "B", ("heads",), cdd_weight=-self.alpha, keep=self.k > 0)
        for _ in range(self.k):
            yield self.step(net, "C", ("backbone",), cdd_weight=self.alpha)

    def step(
        self,
        net: Network,
        name: str,
        moves: tuple[str, ...],
        cdd_weight: float | None,
        keep: bool = False,
    ) -> Update:
        """The source loss where the heads move, plus β·R and the weighted CDD on the target."""
        supervised = "heads" in moves

        def on_target(logits: list[Tensor], batch: Batch) -> Terms:
            terms = self.regularise(logits, batch)
            if cdd_weight is not None:
                terms["cdd"] = cdd_weight * self.cdd(logits, batch)
            return terms

        def target(batch: Batch) -> Terms:
            return on_target(net.forward(batch, keep).logits, batch)

        def both(source: LabelledBatch, target: Batch) -> Terms:
            source_output, target_output = net.forward_both(source, target, joint=True, keep=keep)
            terms = self.source_terms(source_output, source) if supervised else {}
            return terms | on_target(target_output.logits, target)

        if self.joint:
            return Update(name, moves, both=both)
        source = partial(self.source_loss, net) if supervised else None
        return Update(name, moves, source, target if self.beta or cdd_weight is not None else None)

    def cdd(self, logits: list[Tensor], batch: Batch) -> Term:
        z1, z2 = logits
        weights = batch.valid
        if self.class_weight_power:
            weights = class_weights(
                z1 + z2, self.class_weight_power, valid=batch.valid, pool=self.over_batch
            )
        return Term.mean_of(cdd(z1, z2), weights)

    def regularise(self, logits: list[Tensor], batch: Batch) -> Terms:
        if not self.beta:
            return {}
        z1, z2 = logits
        if self.regulariser == "entropy":
            return {"ent": self.beta * Term.mean_of(entropy(z1) + entropy(z2), batch.valid)}
        balance = class_balance(z1, batch.valid) + class_balance(z2, batch.valid)
        return {"bal": self.beta * Term(balance * len(batch), len(batch))}

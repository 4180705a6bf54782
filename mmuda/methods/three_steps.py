"""The three steps that MCD, SWD, STAR and BCDM share."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from mmuda.losses import (
    Term,
    class_balance,
    class_weights,
    entropy,
    l1_discrepancy,
    sliced_wasserstein,
)
from mmuda.methods.interface.base import Terms, Update, require_choice, require_two_heads
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.methods.source_only import SourceOnly
from mmuda.models import CDDHead


class ThreeSteps(SourceOnly):
    """Base class of methods that learn from the discrepancy between two heads.

    A: train everything on the source. B: train the heads to maximise their discrepancy on the
    target. C: train the backbone to minimise it.

    Args:
        discrepancy: between the heads: "l1", "swd" or "cdd".
        alpha: its weight.
        beta: weight of the regulariser R.
        k: repeats of step C.
        regulariser: R, "entropy" or "balance".
        class_weight_power: above 0, "l1" and "cdd" are means weighted by `class_weights`.
        joint: pass both domains as one batch in every step.
    """

    uses_target = True
    needs = frozenset({"distinct_heads"})
    regularises_step_c = False

    def __init__(
        self,
        discrepancy: str = "l1",
        alpha: float = 1.0,
        beta: float = 0.01,
        k: int = 4,
        regulariser: str = "balance",
        class_weight_power: float = 0.0,
        joint: bool = False,
        **supervised: Any,
    ) -> None:
        super().__init__(**supervised)
        require_choice("discrepancy", discrepancy, "l1", "swd", "cdd")
        require_choice("regulariser", regulariser, "entropy", "balance")
        if not isinstance(k, int) or k < 0:
            raise ValueError(f"k is a whole number from 0, not {k!r}")
        self.alpha, self.beta, self.k = float(alpha), float(beta), k
        self.discrepancy, self.regulariser = discrepancy, regulariser
        self.class_weight_power, self.joint = float(class_weight_power), joint
        self.cdd_head = CDDHead(self.class_weight_power) if discrepancy == "cdd" else None

    @property
    def cost(self) -> float:
        if self.joint:
            return 8 + 6 * self.k
        return (7 if self.beta else 4) + max(3 * self.k, 1)

    def build(self, net: Network) -> None:
        require_two_heads(self, net)

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        heads = ("heads", *self.own_parts())
        yield self.step(net, "A", ("backbone", *heads), weight=None)
        # B leaves the backbone as it is, so the first C can use its pass.
        yield self.step(net, "B", heads, weight=-self.alpha, keep=self.k > 0)
        for _ in range(self.k):
            yield self.step(net, "C", ("backbone",), weight=self.alpha)

    def step(
        self,
        net: Network,
        name: str,
        moves: tuple[str, ...],
        weight: float | None,
        keep: bool = False,
    ) -> Update:
        """The source loss where the heads move, plus β·R and the discrepancy on the target."""
        supervised = "heads" in moves

        def on_target(output: Output) -> Terms:
            terms = self.regularise(output) if supervised or self.regularises_step_c else {}
            if weight is not None:
                terms[self.discrepancy] = weight * self.apart(output)
            return terms

        def target(batch: Batch) -> Terms:
            return on_target(net.forward(batch, keep))

        def both(source: LabelledBatch, target: Batch) -> Terms:
            source_output, target_output = net.forward_both(source, target, joint=True, keep=keep)
            terms = self.source_terms(source_output, source) if supervised else {}
            return terms | on_target(target_output)

        if self.joint:
            return Update(name, moves, both=both)
        source = partial(self.source_loss, net) if supervised else None
        return Update(name, moves, source, target if self.beta or weight is not None else None)

    def apart(self, output: Output) -> Term:
        weights = output.batch.valid
        if self.discrepancy == "swd":  # sorting every pixel 256 times would outweigh the network
            z1, z2 = output.logits_at_cells
            distance = sliced_wasserstein(z1, z2, output.valid_cells, 256, squared=False)
            return Term.of_batch(distance, len(output.batch))
        z1, z2 = output.logits
        if self.cdd_head:
            return self.cdd_head(z1, z2, weights, self.over_batch)
        if self.class_weight_power:
            weights = class_weights(
                z1 + z2, self.class_weight_power, valid=weights, pool=self.over_batch
            )
        return Term.mean_of(l1_discrepancy(z1, z2), weights)

    def regularise(self, output: Output) -> Terms:
        if not self.beta:
            return {}
        (z1, z2), valid = output.logits, output.batch.valid
        if self.regulariser == "entropy":
            return {"ent": self.beta * Term.mean_of(entropy(z1) + entropy(z2), valid)}
        balance = class_balance(z1, valid) + class_balance(z2, valid)
        return {"bal": self.beta * Term.of_batch(balance, len(output.batch))}

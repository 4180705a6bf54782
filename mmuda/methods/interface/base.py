"""A method says what to minimise and which parts move. The loop does the rest."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

from mmuda.losses import Term, cross_entropy
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.utils import ranks

Terms = dict[str, Term]


class WholeTarget(Protocol):
    """Every target image in its order, prepared as for testing. Each rank gets all of them."""

    def __len__(self) -> int: ...

    def batches(self) -> Iterator[Batch]: ...


@dataclass(frozen=True)
class Update:
    """One optimiser step of the parts in `moves`, on the sum of all the terms.

    The loop calls `source`, then `target`, once per micro-batch, and back-propagates after each
    call, so only one graph is alive at a time. `both` is for terms that need the two domains at
    once, and `views` for the batches that `Method.views` added, by name. Terms are logged as
    `<name>.loss_<key>`, and statistics as `<name>.<key>`.
    """

    name: str
    moves: tuple[str, ...]
    source: Callable[[LabelledBatch], Terms] | None = None
    target: Callable[[Batch], Terms] | None = None
    both: Callable[[LabelledBatch, Batch], Terms] | None = None
    views: Mapping[str, Callable[[Any], Terms]] = field(default_factory=dict)


class Method(nn.Module):
    """Base class of methods.

    A child module with trainable weights (a discriminator, say) is a part named as its attribute,
    with an optimiser of its own. The method's `state_dict` is saved for resuming.
    """

    name: ClassVar[str]  # as its config folder
    tasks: ClassVar[tuple[str, ...]] = ("segmentation", "classification")
    uses_source: ClassVar[bool] = True  # if not, a run needs no labelled images
    uses_target: ClassVar[bool] = True  # if not, the target's training images are never opened
    reads_indices: ClassVar[bool] = False  # if so, the target's batches have `indices`
    trains_norms: ClassVar[bool] = False  # if so, BN uses batch statistics though a config froze it
    whole_target: WholeTarget  # The loop sets it before `build`.
    # What a run must provide: "distinct_heads", "equal_crops" of both domains, a "bn_bottleneck",
    # the backbone's "stage_outputs", or a segmentor with "two_scales".
    needs: frozenset[str] = frozenset()

    @property
    def cost(self) -> float:
        """Rough work per image of the batch, in forward passes; only the time left rests on it."""
        return 6 if self.uses_target else 3

    @property
    def new_images(self) -> float:
        """Altered images per image of the batch, whose frozen features no cache can have."""
        return 0

    @staticmethod
    def over_batch(values: Tensor) -> Tensor:
        """In a loss function: `values` summed over all who share this pass, with no gradient.

        Call it in every pass or in none, whatever the images hold.
        """
        return ranks.summed(values)

    def labelled_loss(self, net: Network, batch: LabelledBatch) -> Terms:
        """On labelled target images. The loop adds it to each update that has a source loss."""
        return {"labelled": cross_entropy(net.forward(batch).logits, batch.labels)}

    def own_parts(self) -> dict[str, nn.Module]:
        children = self.named_children()
        return {n: part for n, part in children if any(p.requires_grad for p in part.parameters())}

    def build(self, net: Network) -> None:
        """Make the method's own parts and buffers. Called in every run, resumed ones too."""

    def start(self, net: Network) -> None:
        """Called once, before the stage's first iteration."""

    def views(self, net: Network, batches: dict[str, Any], step: int) -> dict[str, Any]:
        """The iteration's batches by name, changed or added to. They are not yet split."""
        return batches

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        """An iteration's updates; each is applied before the next is asked for.

        `progress` is the share of the stage that is done, from 0 to just under 1.
        """
        raise NotImplementedError


def require_two_heads(method: Method, net: Network) -> None:
    if len(net.heads) != 2:
        raise ValueError(f"{type(method).__name__} needs two heads; set model.num_heads=2")


def require_choice(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise ValueError(f"{name} is one of {', '.join(map(repr, choices))}, not {value!r}")

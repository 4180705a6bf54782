"""Supervised training: the first stage of a recipe, its baseline and its oracle."""

import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import torch

from mmuda.losses import Term, cross_entropy, soft_iou_loss
from mmuda.methods.interface.base import Method, Terms, Update
from mmuda.methods.interface.batch import LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.output import Output
from mmuda.registry import METHODS


@METHODS.register_module()
class SourceOnly(Method):
    """Cross-entropy on the source.

    Args:
        temperature: divides the source logits.
        source_weight: multiplies the sum over the heads; 0.5 makes it their mean.
        iou_weight: of a soft IoU loss on the heads' mean, which helps small classes.
        coarse: shrink the labels to the logits' size, which is quicker than the reverse.
        over_all_pixels: count unlabelled pixels in the mean, as mmsegmentation does.
        alternating: shrink `coarse` labels without shifting them by half a pixel.
    """

    name: ClassVar[str] = "source_only"
    uses_target: ClassVar[bool] = False

    def __init__(
        self,
        temperature: float = 1.0,
        source_weight: float = 1.0,
        iou_weight: float = 0.0,
        coarse: bool = False,
        over_all_pixels: bool = False,
        alternating: bool = False,
    ) -> None:
        super().__init__()
        if temperature <= 0:
            raise ValueError(f"temperature must be above 0, not {temperature}")
        self.temperature, self.over_all_pixels = temperature, over_all_pixels
        self.coarse, self.alternating = coarse, alternating
        self.source_weight, self.iou_weight = float(source_weight), float(iou_weight)

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        yield Update("source", ("backbone", "heads"), source=partial(self.source_loss, net))

    def source_loss(self, net: Network, batch: LabelledBatch) -> Terms:
        return self.source_terms(net.forward(batch), batch)

    def labelled_loss(self, net: Network, batch: LabelledBatch) -> Terms:
        return SourceOnly.source_terms(self, net.forward(batch), batch)

    def source_terms(self, output: Output, batch: LabelledBatch) -> Terms:
        logits, labels = (
            output.coarsely(batch.labels, self.alternating)
            if self.coarse
            else (output.logits, batch.labels)
        )
        term = cross_entropy(logits, labels, self.temperature)
        term = Term(term.total, labels.numel()) if self.over_all_pixels else term
        terms = {"src": self.source_weight * term}
        if self.iou_weight:
            overlap = soft_iou_loss(torch.stack(logits).mean(0) / self.temperature, labels)
            terms["iou"] = self.iou_weight * Term.of_batch(overlap, len(batch))
        return terms


@METHODS.register_module()
class Oracle(SourceOnly):
    """The same training, named for a config whose labelled data is the target's."""

    name = "oracle"


def supervised_arguments(method: Mapping[str, Any]) -> dict[str, Any]:
    """What any method's config sets of the source's loss. Its equal baseline needs the same."""
    host = method.get("host") or method
    defaults = inspect.signature(SourceOnly).parameters
    return {
        key: host[key] for key in defaults if key in host and host[key] != defaults[key].default
    }

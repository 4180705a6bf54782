"""Any method, with add-ons."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from torch import nn

from mmuda.methods.addons import AddOn
from mmuda.methods.interface.base import Method, Terms, Update
from mmuda.methods.interface.batch import Batch, LabelledBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.teacher import Teacher
from mmuda.registry import ADDONS, METHODS


@METHODS.register_module()
class Combined(Method):
    """The add-ons' losses join the host's first update of each iteration.

    Args:
        host: a method's config; source-only by default.
        addons: configs by any names. One that is None is left out.
        teacher: arguments of the `Teacher`, which is made if an add-on needs pseudo-labels.
        name: the method's name in results.
    """

    name = "combined"

    def __init__(
        self,
        host: dict | None = None,
        addons: Mapping[str, dict | None] | None = None,
        teacher: Mapping[str, Any] | None = None,
        name: str = "combined",
    ) -> None:
        super().__init__()
        self.name = name  # type: ignore[misc]
        self.host: Method = METHODS.build(host or dict(type="SourceOnly"))
        self._addons: dict[str, AddOn] = {
            key: ADDONS.build(cfg) for key, cfg in (addons or {}).items() if cfg
        }
        if taken := {"source", "target"} & set(self._addons):
            raise ValueError(f"{taken.pop()!r} names a domain; give the add-on another name")
        self.addons = nn.ModuleDict(self._addons)
        self._pieces: list[Method | AddOn] = [self.host, *self._addons.values()]
        self.tasks = tuple(  # type: ignore[misc]
            task for task in self.tasks if all(task in piece.tasks for piece in self._pieces)
        )
        self.needs = frozenset().union(*(piece.needs for piece in self._pieces))
        self.reads_indices = self.host.reads_indices  # type: ignore[misc]
        self.trains_norms = self.host.trains_norms  # type: ignore[misc]
        self._teacher_cfg = dict(teacher or {})
        self._teaches = any(addon.needs_labels for addon in self._addons.values())

    @property
    def cost(self) -> float:
        return self.host.cost + self._teaches + sum(a.cost for a in self._addons.values())

    @property
    def new_images(self) -> float:
        return sum(addon.new_images for addon in self._addons.values())

    def own_parts(self) -> dict[str, nn.Module]:
        return self.host.own_parts()

    def labelled_loss(self, net: Network, batch: LabelledBatch) -> Terms:
        return self.host.labelled_loss(net, batch)

    def build(self, net: Network) -> None:
        if hasattr(self, "whole_target"):  # A method that is driven without the loop has none.
            self.host.whole_target = self.whole_target
        for piece in self._pieces:
            piece.build(net)
        if self._teaches:
            self.teacher = Teacher(net, **self._teacher_cfg)

    def start(self, net: Network) -> None:
        for piece in self._pieces:
            piece.start(net)
        if self._teaches:
            self.teacher.copy(net)

    def views(self, net: Network, batches: dict[str, Any], step: int) -> dict[str, Any]:
        source, target = batches["source"], batches["target"]
        for addon in self._addons.values():
            source = addon.restyle(net, source, target)
        views = self.host.views(net, batches | {"source": source}, step)
        if self._teaches:
            self.teacher.follow(net, step)
            target = self.teacher.label(target)
        for key, addon in self._addons.items():
            if (view := addon.view(net, source, target)) is not None:
                views[key] = view
        self._viewed = [key for key in self._addons if key in views]
        return views

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        updates = self.host.updates(net, progress)
        first = next(updates)
        losses = {key: partial(self.view_loss, net, key) for key in self._viewed}
        yield replace(
            first,
            source=first.source and partial(self._with_source_terms, net, first.source),
            both=first.both and partial(self._with_source_terms, net, first.both),
            views={**first.views, **losses},
        )
        yield from updates

    def view_loss(self, net: Network, key: str, view: Batch) -> Terms:
        """Weighted as the host's source loss is, which may be a sum or a mean over the heads."""
        weight = getattr(self.host, "source_weight", 1.0)
        return {key: weight * self._addons[key].loss(net.forward(view), view)}

    def _with_source_terms(
        self, net: Network, loss: Callable[..., Terms], source: LabelledBatch, *target: Batch
    ) -> Terms:
        with net.recording() as outputs:
            terms = loss(source, *target)
        if (output := outputs.get(source)) is not None:
            for key, addon in self._addons.items():
                if (term := addon.source_loss(output, source)) is not None:
                    terms[key] = term
        return terms

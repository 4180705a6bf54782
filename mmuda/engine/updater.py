"""Applying a method's update: backward passes, accumulation and the optimiser steps."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from mmengine.optim import OptimWrapperDict
from torch import Tensor, nn

from mmuda.errors import UserError, some
from mmuda.losses import Statistic, Term
from mmuda.methods import Batch, Network, Terms, Update

_Loss = Callable[..., Terms]
_Piece = tuple[Batch, ...]  # a loss function's arguments


class Updater:
    """Gives the same weights whether or not batches are split, but for batch-level terms."""

    def __init__(
        self,
        net: Network,
        parts: Mapping[str, nn.Module],
        optimisers: OptimWrapperDict,
        micro_batch_size: int | None = None,
    ) -> None:
        self.net = net
        self.optimisers = optimisers
        self.micro_batch_size = micro_batch_size
        self.parameters = {
            name: [p for p in part.parameters() if p.requires_grad] for name, part in parts.items()
        }

    def apply(self, update: Update, batches: Mapping[str, Batch]) -> dict[str, Tensor]:
        """Make the update, and return each term's mean before its weight."""
        if unknown := set(update.moves) - set(self.parameters):
            raise UserError(
                f"Step {update.name} moves {some(unknown)}; the parts are {some(self.parameters)}."
            )
        pieces = {domain: batch.split(self.micro_batch_size) for domain, batch in batches.items()}
        whole = all(len(piece) == 1 for piece in pieces.values())
        losses: list[tuple[_Loss | None, tuple[str, ...]]] = [
            (update.source, ("source",)),
            (update.target, ("target",)),
            (update.both, ("source", "target")),
        ]
        moving = [parameter for part in update.moves for parameter in self.parameters[part]]
        self.net.begin_update("backbone" in update.moves, whole_batches=whole)

        means: dict[str, Tensor] = {}
        with self._only_moving(update.moves):
            for loss, domains in losses:
                if loss is None:
                    continue
                if not set(domains) <= set(pieces):
                    raise UserError(f"Step {update.name} reads the target: set uses_target = True.")
                arguments = list(zip(*(pieces[domain] for domain in domains), strict=True))
                terms = (
                    _backward_whole(loss, arguments[0])
                    if whole
                    else _backward_in_pieces(loss, arguments, moving)
                )
                for key, term in terms.items():
                    name = key if isinstance(term, Statistic) else f"loss_{key}"
                    means[f"{name}_{domains[-1]}" if name in means else name] = term.mean
        for part in update.moves:
            self._step(part)
        return means

    def _step(self, part: str) -> None:
        wrapper = self.optimisers[part]
        if wrapper.clip_grad_kwargs:
            wrapper.clip_func(self.parameters[part], **wrapper.clip_grad_kwargs)
        wrapper.step()
        wrapper.zero_grad(set_to_none=True)

    @contextmanager
    def _only_moving(self, moves: Sequence[str]) -> Iterator[None]:
        """Fixed parts get no gradients. `Network` sees to the backbone, whose graph it may keep."""
        fixed = [
            parameter
            for part, parameters in self.parameters.items()
            if part not in (*moves, "backbone")
            for parameter in parameters
        ]
        for parameter in fixed:
            parameter.requires_grad_(False)
        try:
            yield
        finally:
            for parameter in fixed:
                parameter.requires_grad_(True)


def _backward(loss: Any, retain_graph: bool = False) -> None:
    if isinstance(loss, Tensor) and loss.requires_grad:
        loss.backward(retain_graph=retain_graph)


def _minimised(terms: Terms) -> Terms:
    return {key: term for key, term in terms.items() if not isinstance(term, Statistic)}


def _backward_whole(loss: _Loss, batches: _Piece) -> Terms:
    terms = loss(*batches)
    _backward(sum(term.weight * term.mean for term in _minimised(terms).values()))
    return {key: term.detached() for key, term in terms.items()}


def _backward_in_pieces(
    loss: _Loss, pieces: Sequence[_Piece], parameters: Sequence[Tensor]
) -> Terms:
    """Add the gradient of the whole batch's means, with one micro-batch's graph at a time.

    A count that depends on content is known only after the last piece, so such a term gathers
    the gradient of its sum apart and is divided at the end.
    """
    images = sum(len(piece[0]) for piece in pieces)
    totals: Terms = {}
    apart: dict[str, list[Tensor | None]] = defaultdict(lambda: [None] * len(parameters))
    for piece in pieces:
        logged = loss(*piece)
        terms = _minimised(logged)
        by_content = [key for key, term in terms.items() if isinstance(term.count, Tensor)]
        by_size = [term for key, term in terms.items() if key not in by_content]
        for key in by_content:
            with _gathering_into(apart[key], parameters):
                more_follow = bool(by_size) or key != by_content[-1]
                _backward(terms[key].weight * terms[key].total, retain_graph=more_follow)
        _backward(sum(term.weight * term.mean for term in by_size) * len(piece[0]) / images)
        for key, term in logged.items():
            totals[key] = (term.pooled_with(totals[key]) if key in totals else term).detached()
    for key, gradients in apart.items():
        for parameter, gradient in zip(parameters, gradients, strict=True):
            if gradient is not None:
                mean = Term(gradient, totals[key].count).mean
                parameter.grad = mean if parameter.grad is None else parameter.grad.add_(mean)
    return totals


@contextmanager
def _gathering_into(gradients: list[Tensor | None], parameters: Sequence[Tensor]) -> Iterator[None]:
    """Swaps `.grad`s: `torch.autograd.grad` fails on mmseg's activation checkpointing."""

    def swap() -> None:
        for index, parameter in enumerate(parameters):
            parameter.grad, gradients[index] = gradients[index], parameter.grad

    swap()
    try:
        yield
    finally:
        swap()

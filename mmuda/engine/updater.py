"""Applying a method's update: backward passes, accumulation and the optimiser steps."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import OptimWrapperDict
from torch import Tensor, nn

from mmuda.errors import UserError, some
from mmuda.losses import Term
from mmuda.methods import Batch, Network, Terms, Update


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
        losses = {"source": update.source, "target": update.target}
        pieces = {domain: batch.split(self.micro_batch_size) for domain, batch in batches.items()}
        whole = all(len(piece) == 1 for piece in pieces.values())
        moving = [parameter for part in update.moves for parameter in self.parameters[part]]
        self.net.begin_update("backbone" in update.moves, whole_batches=whole)

        means: dict[str, Tensor] = {}
        with self._only_moving(update.moves):
            for domain, loss in losses.items():
                if loss is None:
                    continue
                terms = (
                    _backward_whole(loss, batches[domain])
                    if whole
                    else _backward_in_pieces(loss, pieces[domain], moving)
                )
                for key, term in terms.items():
                    means[f"{domain}_{key}" if key in means else key] = term.mean.detach()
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


def _backward_whole(loss: Callable[[Any], Terms], batch: Batch) -> Terms:
    terms = loss(batch)
    _backward(sum(term.weight * term.mean for term in terms.values()))
    return {key: Term(term.total.detach(), term.count) for key, term in terms.items()}


def _backward_in_pieces(
    loss: Callable[[Any], Terms], pieces: Sequence[Batch], parameters: Sequence[Tensor]
) -> Terms:
    """Add the gradient of the whole batch's means, with one micro-batch's graph at a time.

    A count that depends on content is known only after the last piece, so such a term gathers
    the gradient of its sum apart and is divided at the end.
    """
    images = sum(map(len, pieces))
    totals: Terms = {}
    apart: dict[str, list[Tensor | None]] = defaultdict(lambda: [None] * len(parameters))
    for piece in pieces:
        terms = loss(piece)
        by_content = [key for key, term in terms.items() if isinstance(term.count, Tensor)]
        by_size = [term for key, term in terms.items() if key not in by_content]
        for key in by_content:
            with _gathering_into(apart[key], parameters):
                more_follow = bool(by_size) or key != by_content[-1]
                _backward(terms[key].weight * terms[key].total, retain_graph=more_follow)
        _backward(sum(term.weight * term.mean for term in by_size) * len(piece) / images)
        for key, term in terms.items():
            so_far = totals.get(key, Term(torch.zeros_like(term.total), 0))
            totals[key] = Term(so_far.total + term.total.detach(), so_far.count + term.count)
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

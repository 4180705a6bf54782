"""This rank's share of the gradient of a loss whose means span micro-batches and ranks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.amp import GradScaler

from mmuda.engine.exchange import pooled_terms
from mmuda.losses import Statistic, Term
from mmuda.methods import Batch, Terms
from mmuda.utils import ranks

Loss = Callable[..., Terms]
Piece = tuple[Batch, ...]  # a loss function's arguments


def add_gradient(
    loss: Loss, pieces: Sequence[Piece], parameters: Sequence[Tensor], scaler: GradScaler
) -> Terms:
    """Add to the parameters' `.grad`, and return the terms of the global batch."""
    if len(pieces) > 1:
        return _in_pieces(loss, pieces, parameters, scaler)
    terms = loss(*pieces[0])
    pooled = pooled_terms(terms, pieces[0][0].images.device)
    shares = [replace(term, count=pooled[key].count) for key, term in _minimised(terms).items()]
    _backward(sum(term.weight * term.mean for term in shares), scaler)
    return pooled


def _in_pieces(
    loss: Loss, pieces: Sequence[Piece], parameters: Sequence[Tensor], scaler: GradScaler
) -> Terms:
    """With one micro-batch's graph at a time.

    A count that depends on content is known only after the last piece, so such a term gathers
    its gradient apart, in a `_RunningMean`.
    """
    images = sum(len(piece[0]) for piece in pieces) * ranks.count()
    totals: Terms = {}
    apart: dict[str, _RunningMean] = defaultdict(lambda: _RunningMean(parameters))
    for piece in pieces:
        logged = loss(*piece)
        terms = _minimised(logged)
        by_content = [key for key, term in terms.items() if isinstance(term.count, Tensor)]
        by_size = [term for key, term in terms.items() if key not in by_content]
        for key in by_content:
            more_follow = bool(by_size) or key != by_content[-1]
            apart[key].add(terms[key], scaler, retain_graph=more_follow)
        _backward(sum(term.weight * term.mean for term in by_size) * len(piece[0]) / images, scaler)
        for key, term in logged.items():
            totals[key] = (term.pooled_with(totals[key]) if key in totals else term).detached()
    pooled = pooled_terms(totals, pieces[0][0].images.device)
    for key, gradient in apart.items():
        gradient.finish(pooled[key].count)
    return pooled


class _RunningMean:
    """The gradient of a term's sum, divided by about its count so far.

    The gradient of a bare sum over pixels would overflow float16. The divisor is a power of two,
    so dividing by it rounds nothing.
    """

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters = parameters
        self._gradients: list[Tensor | None] = [None] * len(parameters)
        self._count: Any = 0
        self._divisor: Any = 1

    def add(self, term: Term, scaler: GradScaler, retain_graph: bool) -> None:
        self._count = self._count + term.count
        count = self._count.detach().float()
        divisor = torch.where(count > 0, count, 1).log2().ceil().exp2()
        for gradient in self._gradients:
            if gradient is not None:
                gradient.mul_(self._divisor / divisor)
        self._divisor = divisor
        with _gathering_into(self._gradients, self._parameters):
            _backward(term.weight * term.total / divisor, scaler, retain_graph)

    def finish(self, count: Tensor | int) -> None:
        """Add the gradient of the mean over `count` to the parameters' own."""
        for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
            if gradient is not None:
                mean = Term(gradient * self._divisor, count).mean
                parameter.grad = mean if parameter.grad is None else parameter.grad.add_(mean)


def _backward(loss: Any, scaler: GradScaler, retain_graph: bool = False) -> None:
    if isinstance(loss, Tensor) and loss.requires_grad:
        scaler.scale(loss).backward(retain_graph=retain_graph)


def _minimised(terms: Terms) -> Terms:
    return {key: term for key, term in terms.items() if not isinstance(term, Statistic)}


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

"""Keeping the ranks' copies of the networks equal."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from mmengine.dist import all_reduce_params, broadcast
from mmengine.model import revert_sync_batchnorm
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmuda.losses import Term
from mmuda.methods import Tally, Terms
from mmuda.utils import ranks

_BUCKET_MB = 25


def pooled_terms(terms: Terms, device: torch.device) -> Terms:
    """Each term's sum and count over all ranks. A rank that lacks a term adds nothing to it."""
    if ranks.count() == 1:
        return {key: term.detached() for key, term in terms.items()}
    kinds: Mapping[str, type[Term]] = {
        key: kind
        for own in ranks.gathered({key: type(term) for key, term in terms.items()})
        for key, kind in own.items()
    }
    table = torch.zeros(len(kinds), 2, dtype=torch.float64, device=device)
    for row, key in zip(table, kinds, strict=True):
        if key in terms:
            row[0].fill_(terms[key].total.detach())
            row[1].fill_(terms[key].count)
    rows = ranks.summed(table)
    return {key: kind(*row) for (key, kind), row in zip(kinds.items(), rows, strict=True)}


def sum_gradients(parameters: Sequence[Tensor]) -> None:
    """A parameter that no rank has a gradient for keeps none, so its optimiser leaves it alone."""
    if ranks.count() == 1:
        return
    holders = ranks.summed(torch.tensor([p.grad is not None for p in parameters], dtype=torch.long))
    gradients = []
    for parameter, held in zip(parameters, holders.tolist(), strict=True):
        if held:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            gradients.append(parameter.grad)
    all_reduce_params(gradients, bucket_size_mb=_BUCKET_MB)


@contextmanager
def summing_tallies(method: nn.Module) -> Iterator[None]:
    """What the block adds to the method's tallies on any rank is added on all."""
    modules = method.modules() if ranks.count() > 1 else ()
    tallies = [(m.values, m.values.clone()) for m in modules if isinstance(m, Tally)]
    yield
    for values, before in tallies:
        values.copy_(before + ranks.summed(values - before))


def live_norms(model: nn.Module) -> set[nn.Module]:
    """The BN layers whose statistics would now drift apart between the ranks."""
    return set(filter(_is_live_norm, model.modules())) if ranks.count() > 1 else set()


def share_buffers(model: nn.Module, method: nn.Module, were_live: Collection = ()) -> None:
    """Live BN statistics are averaged, and the method's other buffers become the first rank's.

    Args:
        were_live: BN layers that a method put in training mode only during its updates.
    """
    if ranks.count() == 1:
        return
    statistics = [
        buffer
        for norm in (*model.modules(), *method.modules())
        if (_is_live_norm(norm) or norm in were_live) and not isinstance(norm, nn.SyncBatchNorm)
        for buffer in norm.buffers()
        if buffer.is_floating_point()
    ]
    all_reduce_params(statistics, bucket_size_mb=_BUCKET_MB, op="mean")
    for module in method.modules():
        if not isinstance(module, _BatchNorm | Tally):
            for buffer in module.buffers(recurse=False):
                broadcast(buffer)


def with_fitting_norms(
    module: nn.Module, synchronised: bool, will_train: bool = False
) -> nn.Module:
    """SyncBN if `synchronised` and any BN trains; otherwise plain BN, the only kind a CPU runs.

    Args:
        will_train: a method will put BN that is frozen now in training mode.
    """
    if not synchronised:
        return revert_sync_batchnorm(module)
    from timm.layers import convert_sync_batchnorm  # torch's drops the activation in timm's BN

    module.train()
    trains = will_train or any(map(_is_live_norm, module.modules()))
    return convert_sync_batchnorm(module) if trains else module


def _is_live_norm(module: nn.Module) -> bool:
    return isinstance(module, _BatchNorm) and module.training

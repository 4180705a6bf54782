"""Talking to a job's other ranks. With one process, nothing is exchanged.

Every rank must make the same calls in the same order.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch.distributed as dist
from mmengine.dist import get_rank as index
from mmengine.dist import get_world_size as count
from torch import Tensor

from mmuda.utils.errors import DivergedError, UserError

__all__ = ["count", "gathered", "index", "on_first", "summed"]

T = TypeVar("T")


def summed(values: Tensor) -> Tensor:
    """The sum over the ranks, without a gradient."""
    total = values.detach()
    if count() > 1:
        total = total.clone()
        dist.all_reduce(total, group=_host_group() if total.is_cpu else None)
    return total


def gathered(value: T) -> list[T]:
    """Every rank's value. It goes from host to host, and does not wait for a GPU."""
    values = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value, _host_group())
    return values


def on_first(work: Callable[[], T]) -> T:
    """Let the first rank do `work`, however long it takes. All get its result, or its error."""
    if count() == 1:
        return work()
    group = _patient_group()  # before the work: making a group has the usual time limit
    outcome: list[Any] = [None, None]
    if index() == 0:
        try:
            outcome[0] = work()
        except (UserError, DivergedError) as error:
            outcome[1] = error
    dist.broadcast_object_list(outcome, 0, group)
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]


@cache
def _host_group() -> Any:
    return None if dist.get_backend() == "gloo" else dist.new_group(backend="gloo")


@cache
def _patient_group() -> Any:
    """A rank that dies still ends the wait: gloo notices its closed connection."""
    return dist.new_group(backend="gloo", timeout=timedelta(days=1))

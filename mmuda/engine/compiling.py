"""`torch.compile`, as a config's `compile` asks for it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from mmuda.utils.errors import UserError


def compiler(setting: bool | Mapping[str, Any] | None) -> Callable[[Callable], Callable] | None:
    """`setting` is True, or arguments of `torch.compile`."""
    if not isinstance(setting, bool | Mapping | None):
        raise UserError(f"`compile` is True, False or a dict of arguments, not {setting!r}.")
    if setting is None or setting is False:
        return None
    # A run has few shapes, and static ones compile to faster code.
    return partial(torch.compile, **{"dynamic": False, **({} if setting is True else setting)})


@contextmanager
def compiled_run() -> Iterator[None]:
    """Around a run whose network is compiled."""
    from torch._dynamo import config as dynamo
    from torch._dynamo.exc import BackendCompilerFailed
    from torch._functorch import config as functorch

    # Micro-batches go backward twice through one graph, which donated buffers forbid. And each
    # shape needs a graph with gradients and one without, in every stage.
    with functorch.patch(donated_buffer=False), dynamo.patch(cache_size_limit=32):
        try:
            yield
        except BackendCompilerFailed as error:
            cause = str(error).strip().split("\n\n")[0]
            raise UserError(
                f"torch.compile failed: {cause}\nIt needs a C++ compiler, and Triton on a GPU. "
                "Install them, or drop --compile."
            ) from error

"""Settings of the whole process that make mmuda faster.

Only the command line and a sweep's worker call `tune_process`. Imported as a library, mmuda leaves
its caller's process alone.
"""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h
_is_tuned = False


def tune_process(trains: bool = True) -> None:
    """Keep freed memory, round subnormal numbers to zero, and freeze what later imports make.

    Args:
        trains: if not, large blocks are still given back. Those of predicting vary in size, and
            the gaps between them would double its memory.
    """
    global _is_tuned
    _is_tuned = True
    with uncollected():
        import torch
    # Otherwise glibc gives back each pass's tensors, and the next faults them in page by page.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 2**30)
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 2**30 if trains else 2**22)
    # Weight decay takes unused weights down to subnormal numbers, which make products several
    # times slower on Intel. The mode passes only to threads that start later, so set it early.
    torch.set_flush_denormal(True)


@contextmanager
def uncollected() -> Iterator[None]:
    """Rest the garbage collector during imports in a tuned process, which saves a quarter."""
    if not (_is_tuned and gc.isenabled()):
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

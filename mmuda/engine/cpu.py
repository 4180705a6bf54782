"""Settings of the whole process that keep work on a CPU fast."""

import ctypes
import platform

import torch

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


def tune_process() -> None:
    _keep_freed_memory()
    # Weight decay takes unused weights down to subnormal numbers, which make products several
    # times slower on Intel. The mode passes only to threads that start later, so set it early.
    torch.set_flush_denormal(True)


def _keep_freed_memory() -> None:
    """Otherwise glibc gives back each pass's tensors, and the next faults them in page by page."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, 2**30)

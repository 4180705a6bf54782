"""Time, memory and arithmetic of a series of iterations, taken alike for every contender."""

import resource
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

_WARM_SECONDS, _TIMED_SECONDS = 2, 10


def now() -> float:
    """Once the GPU, if one is in use, has caught up."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class _FlopCounter(TorchDispatchMode):
    """Of convolutions and matrix products. torch's own counter keeps activations alive."""

    total = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if formula := flop_registry.get(func.overloadpacket):
            self.total += formula(*args, **kwargs or {}, out_val=result)
        elif func.name() == "mkldnn::_linear_pointwise":
            self.total += 2 * result.numel() * args[0].shape[-1]
        return result


class Meter:
    """The first iteration counts FLOPs, the first two seconds warm up, and the rest are timed.

    Args:
        iters: how many to time. By default, two or as many as fit in ten seconds.
    """

    def __init__(self, iters: int | None) -> None:
        self.iters, self.timed = iters, 0
        self._done, self._flops, self._counting = 0, _FlopCounter(), ExitStack()
        self._began = self.seconds = 0.0
        self.is_timing = False

    def start(self, compiled: bool = False) -> None:
        self._began, self._least_warm = now(), 3 if compiled or torch.cuda.is_initialized() else 1
        self._counting.enter_context(torch.compiler.set_stance("force_eager"))
        self._counting.enter_context(self._flops)

    def tick(self) -> bool:
        """Call after each iteration. False when there have been enough."""
        self._done += 1
        if self._done == 1:
            self._counting.close()
        if not self.is_timing:
            long_enough = self.iters or now() - self._began > _WARM_SECONDS
            if self._done >= self._least_warm and long_enough:
                self.is_timing, self._began = True, now()
            return True
        self.timed += 1
        long_enough = self.timed >= 2 and time.perf_counter() - self._began > _TIMED_SECONDS
        if self.timed == self.iters or (long_enough and not self.iters):
            self.seconds = now() - self._began
        return not self.seconds

    def figures(self, predict: Callable[[], Any]) -> dict[str, Any]:
        seconds = self.seconds / self.timed
        return {
            "seconds_per_iter": seconds,
            "peak_mb": _peak_bytes() / 2**20,
            "gflops_per_iter": self._flops.total / 1e9,
            "gflops_per_second": self._flops.total / 1e9 / seconds,
            "inference_seconds": _mean_seconds(predict),
            "device": torch.cuda.get_device_name()
            if torch.cuda.is_initialized()
            else f"CPU, {torch.get_num_threads()} threads",
        }


def _peak_bytes() -> int:
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_reserved()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


@torch.no_grad()
def _mean_seconds(work: Callable[[], Any]) -> float:
    work()
    began, calls = now(), 0
    while calls < 2 or now() - began < 1:
        work()
        calls += 1
    return (now() - began) / calls

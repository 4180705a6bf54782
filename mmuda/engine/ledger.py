"""The terms of recent iterations, which stay on the device until someone needs them."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from mmuda.utils.errors import DivergedError


class Ledger:
    def __init__(self) -> None:
        self._pending: list[tuple[str, dict[str, Sequence[Tensor]]]] = []

    def add(self, moment: str, terms: Mapping[str, Sequence[Tensor]]) -> None:
        """One iteration's terms, each with a value for every repeat of its step."""
        self._pending.append((moment, dict(terms)))

    def settle(self) -> list[dict[str, float]]:
        """Each pending iteration's means, in one transfer. The first that is not finite raises."""
        pending, self._pending = self._pending, []
        tensors = [value for _, terms in pending for repeats in terms.values() for value in repeats]
        values = iter(torch.stack(tensors).tolist() if tensors else ())
        rows = []
        for moment, terms in pending:
            rows.append({k: sum(next(values) for _ in v) / len(v) for k, v in terms.items()})
            for name, value in rows[-1].items():
                if not math.isfinite(value):
                    raise DivergedError(
                        f"{name} is {value} at {moment}; no later weights were saved. "
                        "Lower the learning rate, or set optim_wrapper.clip_grad."
                    )
        return rows

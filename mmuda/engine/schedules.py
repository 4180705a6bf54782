"""Learning-rate factors as functions of a stage's progress, from 0 to 1.

Having no state and no iteration counts, they need no saving and stretch with `--iters`.
"""

import math
from dataclasses import dataclass

from mmuda.registry import SCHEDULES


@SCHEDULES.register_module()
@dataclass(frozen=True)
class Poly:
    """(1 − t/horizon)^power, where the stage ends at `stop_at` of the horizon.

    Over the first `warmup` of the stage, it is multiplied by a line from 1e-6 to 1.
    """

    power: float = 0.9
    stop_at: float = 1.0
    warmup: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.stop_at <= 1:
            raise ValueError(f"stop_at is a share above 0 and up to 1, not {self.stop_at}")
        if not 0 <= self.warmup <= 1:
            raise ValueError(f"warmup is a share of the stage from 0 to 1, not {self.warmup}")

    def __call__(self, progress: float) -> float:
        ramp = 1e-6 + (1 - 1e-6) * progress / self.warmup if progress < self.warmup else 1
        return ramp * (1 - progress * self.stop_at) ** self.power


@SCHEDULES.register_module()
@dataclass(frozen=True)
class InverseDecay:
    """(1 + gamma·progress)^−power."""

    gamma: float = 10.0
    power: float = 0.75

    def __call__(self, progress: float) -> float:
        return (1 + self.gamma * progress) ** -self.power


@SCHEDULES.register_module()
@dataclass(frozen=True)
class Steps:
    """Multiplied by `factor` at the progress `first`, and again after `every` more."""

    factor: float
    first: float
    every: float

    def __post_init__(self) -> None:
        if self.every <= 0:
            raise ValueError(f"every is a share of the stage above 0, not {self.every}")

    def __call__(self, progress: float) -> float:
        passed = (progress - self.first) / self.every + 1e-9  # rounding must not delay a step
        return self.factor ** max(math.floor(passed) + 1, 0)

"""What the log says while a run goes on."""

import time
from collections import deque
from statistics import median
from typing import Any

from mmengine.hooks import IterTimerHook
from mmengine.runner import LogProcessor

from mmuda.registry import HOOKS, LOG_PROCESSORS


@HOOKS.register_module()
class StageTimerHook(IterTimerHook):
    """Reckons the time left by each stage's cost: a BCDM iteration is worth several source ones."""

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        self._seconds_per_cost: deque[float] = deque(maxlen=50)

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        loop = runner.train_loop
        self._seconds_per_cost.append((time.time() - self.t) / loop.stage.cost)
        super().after_train_iter(runner, *args, **kwargs)
        done = runner.iter + 1
        cost_left = sum(s.cost * max(s.end - max(s.start, done), 0) for s in loop.stages)
        runner.message_hub.update_info("eta", cost_left * median(self._seconds_per_cost))


@LOG_PROCESSORS.register_module()
class ScalarLogProcessor(LogProcessor):
    """Keeps `per_class` out of the log line: the metric has just printed it as a table."""

    def _collect_non_scalars(self, runner: Any, mode: str) -> dict:
        values = super()._collect_non_scalars(runner, mode)
        return {key: value for key, value in values.items() if "per_class" not in key}

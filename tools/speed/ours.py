"""mmuda, timed in its real runner with the config's hooks."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.hooks import Hook

from mmuda.engine import UDARunner
from speed.inputs import use_random_images
from speed.meter import Meter


class _Measured(Exception):
    """Ends the run."""


class _Timing(Hook):
    priority = "LOWEST"

    def __init__(self, meter: Meter) -> None:
        self.meter, self.waited = meter, 0.0
        self.shapes: dict[str, list[int]] = {}

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if not self.shapes:
            for domain, data in data_batch.items():
                self.shapes[domain] = [len(data["inputs"]), *data["inputs"][0].shape]
            self.meter.start(compiled=bool(runner.cfg.get("compile")))
        elif self.meter.is_timing:
            self.waited += time.perf_counter() - self.ended

    def after_train_iter(self, *args: Any, **kwargs: Any) -> None:
        if not self.meter.tick():
            raise _Measured
        self.ended: float = time.perf_counter()


def time_mmuda(cfg: Config, folder: Path, meter: Meter, real_data: bool) -> dict[str, Any]:
    if not real_data:
        use_random_images(cfg)
    cfg.work_dir = str(folder)
    runner, timing = UDARunner.from_cfg(cfg), _Timing(meter)
    runner.register_hook(timing)
    with suppress(_Measured):
        runner.train()
    model = runner.model.eval()
    image = torch.randn(1, *[*timing.shapes.values()][-1][1:]).to(next(model.parameters()))

    def predict() -> Any:
        # With `--amp` too, since `predict` and scoring are always in float32.
        return model.encode_decode(image, []) if model.task == "segmentation" else model(image)

    wait = timing.waited / meter.seconds if real_data else None
    return meter.figures(predict) | {"data_wait": wait, "shapes": timing.shapes}

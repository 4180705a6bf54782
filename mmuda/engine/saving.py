"""When checkpoints are written and removed."""

from pathlib import Path
from typing import Any

from mmengine.hooks import Hook

from mmuda import ranks
from mmuda.engine.checkpoints import checkpoints_in
from mmuda.registry import HOOKS


@HOOKS.register_module()
class CheckpointHook(Hook):
    """In place of mmengine's, which removes an old checkpoint before the new one is safe.

    Args:
        interval: iterations between checkpoints. The loop itself saves at the end and on a stop.
        max_keep_ckpts: how many of the latest to keep; all, if not above 0.
    """

    priority = "VERY_LOW"

    def __init__(
        self, interval: int = -1, max_keep_ckpts: int = -1, by_epoch: bool = False
    ) -> None:
        if by_epoch:
            raise ValueError("a run has no epochs; set by_epoch=False and count in iterations")
        self.interval, self.max_keep_ckpts = interval, max_keep_ckpts

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        if self.every_n_train_iters(runner, self.interval) or self.is_last_train_iter(runner):
            runner.train_loop.save(runner.iter + 1)
            if self.max_keep_ckpts > 0 and ranks.index() == 0:
                for old in checkpoints_in(Path(runner.work_dir))[: -self.max_keep_ckpts]:
                    old.unlink()

"""When checkpoints are written and removed."""

from pathlib import Path
from typing import Any

from mmengine.hooks import Hook

from mmuda.engine.config import require_count
from mmuda.registry import HOOKS
from mmuda.runs.checkpoints import checkpoints_in, iteration_of
from mmuda.utils import ranks


@HOOKS.register_module()
class CheckpointHook(Hook):
    """In place of mmengine's, which removes an old checkpoint before the new one is safe.

    Args:
        interval: iterations between checkpoints. The loop itself saves at the end and on a stop.
        max_keep_ckpts: how many of the latest to keep; all, if not above 0.
        snapshots: also save where the last stage begins, and so many times evenly over it.
    """

    priority = "VERY_LOW"

    def __init__(
        self,
        interval: int = -1,
        max_keep_ckpts: int = -1,
        by_epoch: bool = False,
        snapshots: int = 0,
    ) -> None:
        if by_epoch:
            raise ValueError("a run has no epochs; set by_epoch=False and count in iterations")
        require_count("default_hooks.checkpoint.snapshots", snapshots, least=0)
        self.interval, self.max_keep_ckpts, self.snapshots = interval, max_keep_ckpts, snapshots

    def before_train(self, runner: Any) -> None:
        stage = runner.train_loop.stages[-1]
        shares = [n / self.snapshots for n in range(self.snapshots + 1)] if self.snapshots else []
        self._lasting = {stage.start + round(share * stage.iters) for share in shares}

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        due = self.every_n_train_iters(runner, self.interval) or runner.iter + 1 in self._lasting
        if due or self.is_last_train_iter(runner):
            runner.train_loop.save(runner.iter + 1)
            if self.max_keep_ckpts > 0 and ranks.index() == 0:
                for old in checkpoints_in(Path(runner.work_dir))[: -self.max_keep_ckpts]:
                    if iteration_of(old) not in self._lasting:
                        old.unlink()

"""The promises that need no second rank."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch
from mmengine import Config
from torch import Tensor, nn

from mmuda import engine
from mmuda.engine.stage import Stage
from mmuda.methods import Network, Update
from mmuda.testing.tiny import ITERS


def check_one_process(cfg: Config, folder: Path) -> None:
    first, again, resumed = (folder / name for name in ("first", "again", "resumed"))
    _check_moves(cfg, first)

    engine.train(cfg, work_dir=again)
    _require_same(first, again, "in a second run. Draw from the global generators only.")

    resumed.mkdir()
    shutil.copy(first / f"iter_{ITERS // 2}.pth", resumed)
    engine.train(cfg, work_dir=resumed, resume=True)
    _require_same(first, resumed, "after resuming. Keep all state in buffers or parts.")

    split = {"train_cfg.micro_batch_size": 2}
    # It is half as long, since a CPU with no bfloat16 instructions is many times slower at it.
    engine.train(cfg, work_dir=folder / "amp", iters=ITERS // 2, amp=True, cfg_options=split)


def _check_moves(cfg: Config, work_dir: Path) -> None:
    cfg = engine.load_config(cfg, {"work_dir": str(work_dir)})
    runner = engine.UDARunner.from_cfg(cfg)
    stage: Stage = runner.train_loop.stage
    updates = stage.method.updates
    named: dict[str, set[str]] = defaultdict(set)
    moved: dict[str, set[str]] = defaultdict(set)

    def weights() -> dict[str, Tensor]:
        return {name: _flat(part) for name, part in stage.parts(runner.model).items()}

    def watched(net: Network, progress: float) -> Iterator[Update]:
        for update in updates(net, progress):
            before = weights()
            yield update
            named[update.name] |= set(update.moves)
            moved[update.name] |= {k for k, v in weights().items() if not v.equal(before[k])}

    stage.method.updates = watched  # type: ignore[method-assign]
    runner.train()
    for name, parts in named.items():
        if parts != moved[name]:
            raise AssertionError(f"{name} names {sorted(parts)} but moves {sorted(moved[name])}.")
    for name in stage.method.own_parts():
        if not any(name in parts for parts in named.values()):
            raise AssertionError(f"no update moves {name}. Name it in `moves`, or freeze it.")


def _flat(part: nn.Module) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in part.parameters()])


def _require_same(first: Path, second: Path, problem: str) -> None:
    ours, theirs = (
        checkpoint["state_dict"] | checkpoint["training"]["method"]
        for run in (first, second)
        for checkpoint in [torch.load(run / f"iter_{ITERS}.pth", weights_only=True)]
    )
    for key, value in ours.items():
        if not (value.equal(theirs[key]) if isinstance(value, Tensor) else value == theirs[key]):
            raise AssertionError(f"{key} differs {problem}")

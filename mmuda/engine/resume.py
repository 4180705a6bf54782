"""What a run may resume from."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.engine.checkpoints import checkpoints_in, plain
from mmuda.errors import UserError

_RECIPE = ("model", "train_cfg", "train_dataloader", "optim_wrapper", "randomness")
# These change how the run is carried out on a machine, not what it is.
_FREE = ("pretrained", "num_workers", "data_root", "val_interval", "micro_batch_size")


def latest_checkpoint(work_dir: Path) -> Path | None:
    return next(reversed(checkpoints_in(work_dir)), None)


def require_same_recipe(checkpoint: Mapping[str, Any], cfg: Config, path: Path) -> None:
    if not checkpoint.get("training"):
        raise UserError(f"{path} has no optimiser state to resume. Start from it with load_from.")
    saved, now = checkpoint["meta"]["config"], plain(cfg.to_dict())
    changes = [line for key in _RECIPE for line in _differences(saved.get(key), now.get(key), key)]
    if changes:
        heading = f"{path} is of another recipe. Repeat its options, or use a new --work-dir."
        raise UserError("\n  ".join([heading, *changes]))


def _differences(saved: Any, now: Any, key: str) -> Iterator[str]:
    if isinstance(saved, dict) and isinstance(now, dict):
        for name in sorted((saved.keys() | now.keys()) - set(_FREE)):
            yield from _differences(saved.get(name), now.get(name), f"{key}.{name}")
    elif saved != now:
        yield f"{key}: was {saved}, is {now}"

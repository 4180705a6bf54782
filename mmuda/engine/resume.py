"""What a run may resume from."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine import Config, print_log

from mmuda.runs.checkpoints import checkpoints_in, plain, read_checkpoint
from mmuda.runs.places import read_places, with_places
from mmuda.utils.errors import DamagedFileError, UserError

_RECIPE = ("model", "train_cfg", "train_dataloader", "optim_wrapper", "randomness")
# These change how the run is carried out on a machine, not what it is.
_FREE = ("pretrained", "num_workers", "data_root", "val_interval", "micro_batch_size", "cache_dir")


def latest_checkpoint(work_dir: Path) -> Path | None:
    return next(reversed(checkpoints_in(work_dir)), None)


def latest_whole_checkpoint(work_dir: Path) -> tuple[Path, dict[str, Any]] | None:
    """Its path and content, or None in a folder with no checkpoint. Damaged ones are set aside."""
    damaged: list[Path] = []
    for path in reversed(checkpoints_in(work_dir)):
        try:
            content = read_checkpoint(path)
        except DamagedFileError:
            damaged.append(path)
            continue
        for file in damaged:
            kept = file.replace(f"{file}.damaged")
            message = f"{file} is damaged, and is now {kept.name}. Going back to {path.name}."
            print_log(message, "current", logging.WARNING)
        return path, content
    if damaged:
        raise UserError(
            f"Every checkpoint in {work_dir} is damaged. Restore one, or give another --work-dir."
        )
    return None


def require_same_recipe(checkpoint: Mapping[str, Any], cfg: Config, path: Path) -> None:
    if not checkpoint.get("training"):
        raise UserError(f"{path} has no optimiser state to resume. Start from it with load_from.")
    saved = with_places(checkpoint["meta"]["config"], read_places(path.parent))
    now = plain(cfg.to_dict())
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

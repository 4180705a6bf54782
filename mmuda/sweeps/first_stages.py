"""Training a first stage once for all the runs that begin with it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock
from mmengine import Config

from mmuda.engine.config import stage_configs
from mmuda.engine.options import resolve_config
from mmuda.engine.training import train_up_to_last_stage
from mmuda.registry import METHODS
from mmuda.runs.checkpoints import adopt_checkpoint, checkpoints_in
from mmuda.sweeps.fingerprint import Fingerprints
from mmuda.sweeps.plan import Run

_SHAPING = (
    "model",
    "train_cfg",
    "train_dataloader",
    "val_dataloader",
    "optim_wrapper",
    "randomness",
    "load_from",
    "compile",
    "custom_imports",
    "custom_hooks",
    "data_root",
)


def shared_first_stages(runs: Sequence[Run], fingerprints: Fingerprints) -> dict[Path, str]:
    """For each run that shares its first stage with another: a digest of that stage."""
    digests = {
        run.folder: fingerprints.digest_of(first)
        for run in runs
        if (first := _first_stage_alone(run.cfg))
    }
    counts = Counter(digests.values())
    return {folder: digest for folder, digest in digests.items() if counts[digest] > 1}


def start_from_first_stage(shared: Path, work_dir: Path, arguments: Mapping[str, Any]) -> None:
    """Give a run that has not begun the checkpoint from which its last stage goes on."""
    if checkpoints_in(work_dir):
        return
    cfg = resolve_config(**arguments)
    first, last = stage_configs(cfg.train_cfg).values()
    config, method = cfg.to_dict(), METHODS.build(last.method).name
    name = f"iter_{first.iters}.pth"
    shared.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{shared}.lock"):  # Another shard may be training it.
        if not (shared / name).is_file():
            for unfinished in checkpoints_in(shared):
                adopt_checkpoint(unfinished, unfinished, config, method)
            train_up_to_last_stage(cfg, shared)
    adopt_checkpoint(shared / name, work_dir / name, config, method)


def _first_stage_alone(cfg: Config) -> Config | None:
    """What shapes the first of two stages, if it is source-only."""
    stages = stage_configs(cfg.train_cfg)
    (_, first), *later = stages.items()
    if len(later) != 1 or not (first.iters and later[0][1].iters):
        return None
    if first.method.get("type") != "SourceOnly":
        return None
    settings = cfg.to_dict()
    del settings["train_cfg"][later[0][0]]
    parts = settings["optim_wrapper"].get("parts", {})
    settings["optim_wrapper"]["parts"] = [parts.get(name) for name in ("backbone", "heads")]
    return Config({key: settings[key] for key in _SHAPING if key in settings})

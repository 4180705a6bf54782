"""A work folder and its `results.json`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmuda import ranks
from mmuda.compat import package_versions
from mmuda.engine.checkpoints import checkpoints_in, plain
from mmuda.engine.config import config_name
from mmuda.errors import UserError
from mmuda.files import relative_path, write_json

RESULTS = "results.json"
BASELINE = "source_only"  # the sub-folder in which `adapt` keeps it
WORK_DIRS = Path("work_dirs")


def holds_training_run(work_dir: Path) -> bool:
    """Results that cannot be shown to be a test's count as a training run's."""
    if checkpoints_in(work_dir):
        return True
    try:
        return json.loads((work_dir / RESULTS).read_bytes())["command"] != "test"
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (ValueError, KeyError, TypeError):
        return True


def read_results(work_dir: Path) -> dict[str, Any]:
    """Empty while the run has not ended."""
    try:
        return json.loads((work_dir / RESULTS).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValueError as error:
        raise UserError(f"{work_dir / RESULTS} is damaged: {error}. Restore it.") from error


def checkpoint_of(run: Path) -> Path:
    """A checkpoint itself; of a work folder, the selected one or else the last."""
    if run.is_file():
        return run
    if not (checkpoints := checkpoints_in(run)):
        raise UserError(f"{run} is neither a checkpoint nor a work folder that has one.")
    results = read_results(run)
    return run / results["checkpoint"] if results.get("selection") else checkpoints[-1]


def write_results(
    runner: Any,
    command: str,
    checkpoint: Path,
    metrics: Mapping[str, Any] | None,
    overrides: Mapping[str, Any],
    **run: Any,
) -> dict[str, Any]:
    """Write and return the results. `run` has what only the command knows."""
    results = plain(
        {
            "task": runner.network.task,
            **run,
            "checkpoint": relative_path(checkpoint, runner.work_dir),
            "metrics": metrics or None,
            "command": command,
            "config": config_name(runner.cfg),
            "ranks": runner.world_size,
            "overrides": {key: value for key, value in overrides.items() if value is not None},
            "versions": package_versions(),
        }
    )
    path = Path(runner.work_dir, RESULTS)
    ranks.on_first(lambda: write_json(path, results))
    runner.logger.info(f"Results are in {path}")
    return results

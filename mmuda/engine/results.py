"""Writing a runner's `results.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmuda.engine.config import config_name
from mmuda.files import relative_path, write_json
from mmuda.runs.checkpoints import plain
from mmuda.runs.results import RESULTS
from mmuda.utils import ranks
from mmuda.utils.compat import package_versions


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

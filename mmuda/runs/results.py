"""A work folder and its `results.json`."""

import json
from pathlib import Path
from typing import Any

from mmuda.runs.checkpoints import checkpoints_in
from mmuda.runs.verdicts import choose, shortfall
from mmuda.utils.errors import UserError

RESULTS = "results.json"
BASELINE = "source_only"  # the sub-folder in which `adapt` keeps it
TAUGHT = "taught"  # the sub-folder in which `distill` keeps the teacher's predictions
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


def read_json(file: Path) -> dict[str, Any]:
    """One of a run's files. It is empty if the run has not written it."""
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except ValueError as error:
        raise UserError(f"{file} is damaged: {error}. Restore it.") from error


def read_results(work_dir: Path) -> dict[str, Any]:
    """Empty while training has not ended. What an earlier release left out is derived."""
    results = read_json(work_dir / RESULTS)
    if "verdict" in results and "chosen" not in results:
        results["chosen"] = choose(results["verdict"])
    if "teacher" in results and "shortfall" not in results["teacher"]:
        results["teacher"]["shortfall"] = shortfall(results)
    return results


def results_of(checkpoint: Path) -> dict[str, Any]:
    """Its run's results if they are of this very checkpoint, and otherwise none."""
    results = read_results(checkpoint.parent)
    return results if results.get("checkpoint") == checkpoint.name else {}


def checkpoint_of(run: Path) -> Path:
    """A checkpoint itself; of a work folder, the selected one or else the last."""
    if run.is_file():
        return run
    if not (checkpoints := checkpoints_in(run)):
        raise UserError(
            f"{run} is neither a checkpoint nor a work folder that has one. Give the --out of "
            "`adapt`, or the --work-dir of `train`."
        )
    results = read_results(run)
    return run / results["checkpoint"] if results.get("selection") else checkpoints[-1]

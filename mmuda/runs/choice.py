"""The one model that a command takes from a run."""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmuda.runs.checkpoints import checkpoints_in, read_checkpoint
from mmuda.runs.results import BASELINE, TAUGHT, checkpoint_of, read_results, results_of
from mmuda.runs.verdicts import ONLY_MODEL, baseline_name, objection
from mmuda.utils.errors import UserError


@dataclass(frozen=True)
class Chosen:
    """`sentence` tells the user which model is used, and why.

    Attributes:
        model: "adapted" for the run's own, "source_only" for its baseline, or None for a
            checkpoint that was given by its path.
    """

    checkpoint: Path
    model: str | None
    because: str
    sentence: str


def chosen_model(run: Path) -> Chosen:
    """The result of a finished work folder, or else the very checkpoint that `run` is."""
    if run.is_file():
        results = {}
        with suppress(UserError):  # A checkpoint opens whatever lies beside it.
            results = results_of(run) if run in checkpoints_in(run.parent) else {}
        sentence = f"Using the checkpoint {run}.{_warning(results)}"
        return Chosen(run, None, "it was given by its path", sentence)
    require_finished(run)
    results = read_results(run)
    chosen = results.get("chosen", ONLY_MODEL)
    folder = run / BASELINE if chosen["model"] == "source_only" else run
    if folder != run and not checkpoints_in(folder):
        raise UserError(
            f"The result of {run} is its baseline, but {folder} has no checkpoint. Restore that "
            f"folder, or give {checkpoint_of(run)} to use the adapted model, which scored lower."
        )
    checkpoint = checkpoint_of(folder)
    sentence = f"Using the {_name(results)}, {checkpoint}, because {chosen['because']}."
    return Chosen(checkpoint, chosen["model"], chosen["because"], sentence + _warning(results))


def _warning(results: Mapping[str, Any]) -> str:
    return f"\n{text}" if (text := objection(results)) else ""


def _name(results: Mapping[str, Any]) -> str:
    if results.get("chosen", ONLY_MODEL)["model"] == "source_only":
        return baseline_name(results.get("verdict", results))
    if results.get("method") == "source_only":
        return "unadapted model"
    return "student" if "teacher" in results else "adapted model"


def require_finished(run: Path) -> None:
    """`train` has finished once it has results, and `adapt` and `distill` once they have chosen.

    A folder that holds no run at all is left to `checkpoint_of`.
    """
    if "chosen" in (results := read_results(run)):
        return
    command, checkpoints = _command_of(run), checkpoints_in(run)
    if command == "train" and (results or not checkpoints):
        return
    if not checkpoints:
        raise UserError(
            f"{run} is unfinished, and has no checkpoint yet. Unless it is still running, repeat "
            f"the `mmuda {command}` command that started it, with --resume."
        )
    raise UserError(
        f"{run} is unfinished. Unless it is still running, resume it with:\n"
        f"  {shlex.join(['mmuda', *_resuming(run), '--resume'])}\n"
        f"To use a checkpoint as it is, give its path, such as {checkpoints[-1]}."
    )


def _command_of(run: Path) -> str:
    """A `distill` that stopped early may have left its labels in another command's folder."""
    if (run / TAUGHT).is_dir() and (_teacher_of(run) or not checkpoints_in(run)):
        return "distill"
    return "adapt" if (run / "plan.json").is_file() or (run / BASELINE).is_dir() else "train"


def _teacher_of(run: Path) -> str:
    last = checkpoints_in(run)[-1:]
    return read_checkpoint(last[0])["meta"]["config"].get("teacher", "") if last else ""


def _resuming(run: Path) -> list[str]:
    if run.name == BASELINE and checkpoints_in(run.parent):
        run = run.parent
    command = _command_of(run)
    if command == "adapt":
        return [command, "--out", str(run)]
    if command == "distill":
        return [command, _teacher_of(run), "--out", str(run)]
    config = min(run.glob("*.py"), default="CONFIG")  # The run saves it with its options applied.
    return [command, str(config), "--work-dir", str(run)]

"""What the report calls each model."""

from collections.abc import Sequence
from pathlib import Path

from mmuda.evaluation.probe import Probe
from mmuda.runs.results import BASELINE, read_results
from mmuda.runs.verdicts import baseline_name


def named(probes: Sequence[Probe]) -> dict[str, Probe]:
    """By their roles. Models of one role get their runs' folders too, or else numbers."""
    names = [_role(probe) for probe in probes]
    for marks in ([_run_of(probe).name for probe in probes], range(1, len(probes) + 1)):
        names = [
            name if names.count(name) == 1 else f"{name} ({mark})"
            for name, mark in zip(names, marks, strict=True)
        ]
    return dict(zip(names, probes, strict=True))


def _run_of(probe: Probe) -> Path:
    """The work folder, which for a run's baseline is that of the run."""
    folder = probe.trained.path.resolve().parent
    return folder.parent if folder.name == BASELINE and read_results(folder.parent) else folder


def _role(probe: Probe) -> str:
    method, results = probe.trained.meta["method"], read_results(_run_of(probe))
    if "teacher" in results:
        return "student"
    if method == "source_only":
        return baseline_name(results.get("verdict") or results)
    # The user of `train` has picked the method, and compares it with others.
    return "adapted model" if "chosen" in results else f"{method} model"

"""Choosing among a sweep's runs with no target label."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmuda.datasets.configs import dataset_configs
from mmuda.evaluation.selection import select_among
from mmuda.files import write_json
from mmuda.runs.input_spec import SIMULATED_SHIFTS
from mmuda.sweeps.plan import Run
from mmuda.sweeps.table_files import TableFiles

SELECTION = "selection.json"


def select_runs(files: TableFiles, runs: Sequence[Run], score: str) -> dict[str, Path]:
    """The best run of each target and seed. All scores go to `selection.json`."""
    sweep_dir, groups = files.folder, defaultdict(list)
    for run in runs:
        target = next(dataset_configs(run.cfg.train_dataloader.target))
        shifts = [step.type for step in target.pipeline if step.type in SIMULATED_SHIFTS]
        name = " ".join([run.pair or target.type, *shifts])
        groups[f"{name}, seed {run.seed}"].append(sweep_dir / run.folder)
    selected, record = {}, {}
    for group, folders in groups.items():
        selected[group], scores = select_among(folders, score)
        names = {folder: folder.relative_to(sweep_dir).as_posix() for folder in folders}
        record[group] = {
            "best": names[selected[group]],
            "scores": {names[f]: scores[f] for f in folders},
        }
    with files.locked():
        _save(files, {"selected_by": score, "groups": record})
    return selected


def _save(files: TableFiles, selection: dict[str, Any]) -> None:
    """A selection among other runs, or by another score, is kept."""
    path = files.folder / SELECTION
    if path.exists() and not _scored(json.loads(path.read_bytes())) <= _scored(selection):
        files.copy_aside(SELECTION)
    with files.writing(SELECTION) as scratch:
        write_json(scratch, selection)


def _scored(selection: dict[str, Any]) -> set[tuple[str, str]]:
    groups = selection["groups"].values()
    return {(selection["selected_by"], run) for group in groups for run in group["scores"]}

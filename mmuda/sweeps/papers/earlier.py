"""Filling a table with every finished run in its folder, whichever command started it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmuda.files import write_json
from mmuda.runs.results import RESULTS
from mmuda.sweeps.folders import finished_seeds
from mmuda.sweeps.papers.layouts import Results, files_of
from mmuda.sweeps.papers.tables import Table
from mmuda.sweeps.summary import Outcome
from mmuda.sweeps.table_files import TableFiles


def results_to_show(table: Table, outcomes: Sequence[Outcome], files: TableFiles) -> Results:
    """A cell for which this command has no result shows the runs in its folder, or stays as it is.

    The earlier table is copied aside if one of its runs gives way to another.
    """
    record = files.folder / f".{table.name}.json"  # the results that the table shows, by run
    written = [name for name in files_of(table) if (files.folder / name).is_file()]
    shown = json.loads(record.read_bytes()) if written and record.is_file() else {}
    results = {outcome.run.folder: outcome.results for outcome in outcomes if outcome.results}
    cells = {cell for row in table.rows for cell in row.folders.values()}
    for cell in cells - {run.parent for run in results}:
        seeds = _latest_seeds(files.folder / cell)
        earlier = {Path(run): own for run, own in shown.items() if Path(run).parent == cell}
        results |= {cell / f"seed{seed}": own for seed, own in seeds.items()} or earlier
    if any(results.get(Path(run)) != own for run, own in shown.items()):
        for name in written:
            files.copy_aside(name)
    write_json(record, {run.as_posix(): own for run, own in results.items()})
    return results


def _latest_seeds(cell: Path) -> dict[int, dict[str, Any]]:
    """The last run to finish and those with its options, so that no mean mixes schedules."""
    found = finished_seeds(cell)
    if not found:
        return {}
    latest = max(found, key=lambda seed: (cell / f"seed{seed}" / RESULTS).stat().st_mtime_ns)
    return {seed: own for seed, own in found.items() if _options(own) == _options(found[latest])}


def _options(results: Mapping[str, Any]) -> dict[str, Any]:
    overrides = results["overrides"].items()
    return {key: value for key, value in overrides if key not in ("seed", "data_root")}

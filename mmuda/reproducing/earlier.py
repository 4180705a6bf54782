"""Filling a table with every finished run in its folder, whichever command started it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmuda.reproducing.layouts import Results
from mmuda.reproducing.tables import Table
from mmuda.storage.results import RESULTS
from mmuda.sweeping.folders import finished_seeds
from mmuda.sweeping.summary import Outcome


def finished_results(table: Table, outcomes: Sequence[Outcome], folder: Path) -> Results:
    """A cell for which this command has no result shows the runs that are in its folder."""
    results = {outcome.run.folder: outcome.results for outcome in outcomes if outcome.results}
    cells = {cell for row in table.rows for cell in row.folders.values()}
    for cell in cells - {run.parent for run in results}:
        results |= {cell / f"seed{seed}": own for seed, own in _latest_seeds(folder / cell).items()}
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

"""A run's folder within a sweep's, and what state it is in."""

import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from mmuda.files import write_json
from mmuda.runs.results import RESULTS
from mmuda.runs.work_folder import locked
from mmuda.sweeps.fingerprint import Fingerprint

_RECORD = "sweep.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunFolder:
    sweep_dir: Path
    relative: Path
    fingerprint: Fingerprint

    @property
    def path(self) -> Path:
        return self.sweep_dir / self.relative

    @property
    def results(self) -> dict[str, Any] | None:
        """Of the run as it is now planned, if that has finished."""
        return None if self.changes else _read(self.path / RESULTS) or None

    @property
    def error(self) -> str | None:
        return None if self.changes or self.results else _read(self.path / _RECORD).get("error")

    @property
    def changes(self) -> list[str]:
        """Which of config, data and method differ from those of the run that is there."""
        record = self.path / _RECORD
        recorded_at = record.stat().st_mtime if record.exists() else 0
        return self.fingerprint.changes(_read(record).get("fingerprint", {}), recorded_at)

    def set_aside(self) -> Path | None:
        """Move an outdated run out of the way, and say where to. Nothing is ever deleted."""
        if not (self.changes and self.path.exists()):
            return None
        place = free_place_aside(self.sweep_dir, self.relative)
        with locked(self.path):
            pass  # No run is using it. Windows cannot rename a folder while its lock is open.
        return self.path.rename(place)

    def record(self, error: str | None = None) -> None:
        content = dict(
            format_version=FORMAT_VERSION, fingerprint=self.fingerprint.digests, error=error
        )
        write_json(self.path / _RECORD, content)


def holds_runs(sweep_dir: Path) -> bool:
    return any(sweep_dir.glob(f"*/seed*/{_RECORD}"))


def finished_seeds(cell: Path) -> dict[int, dict[str, Any]]:
    """The results in the folder of one config, pair and setting, whatever their options were."""
    seeds = (place.name.removeprefix("seed") for place in cell.glob("seed*"))
    numbers = sorted(int(seed) for seed in seeds if seed.isdecimal())
    return {seed: results for seed in numbers if (results := _read(cell / f"seed{seed}" / RESULTS))}


def free_place_aside(sweep_dir: Path, relative: Path) -> Path:
    places = (sweep_dir / "outdated" / f"{relative}.{number}" for number in count(1))
    place = next(place for place in places if not place.exists())
    place.parent.mkdir(parents=True, exist_ok=True)
    return place


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}

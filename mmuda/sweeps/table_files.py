"""The tables in a sweep's folder, which never take the place of a user's file."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mmuda.io.outputs import TABLES, Origin, OutputFolder, sha256
from mmuda.runs.work_folder import make_folder
from mmuda.sweeps.folders import free_place_aside, holds_runs

_RUNS = Origin(".")  # Every table is made from the runs in its folder.


class TableFiles:
    def __init__(self, folder: Path) -> None:
        make_folder(folder, "--work-dir")
        self.folder, self._output = folder, OutputFolder(folder, "--work-dir", TABLES)
        self.locked = self._output.locked

    def claim(self, names: Sequence[str]) -> None:
        """Raises UserError if one of these files must be kept. Call it before any run starts."""
        with self.locked():
            for name in names:
                is_unrecorded = (self.folder / name).is_file() and not self._output.recorded(name)
                if is_unrecorded and holds_runs(self.folder):  # Version 0.2 recorded no tables.
                    self.copy_aside(name)
                    self._output.note(name, _RUNS, sha256(self.folder / name))
                self._output.require_replaceable(name, _RUNS)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        with self._output.writing(name, _RUNS) as scratch:
            yield scratch

    def write_text(self, name: str, text: str) -> None:
        with self.writing(name) as scratch:
            scratch.write_text(text, encoding="utf-8")

    def copy_aside(self, name: str) -> None:
        place = shutil.copy2(self.folder / name, free_place_aside(self.folder, Path(name)))
        print(f"A copy of the earlier {name} is kept as {place}.", flush=True)

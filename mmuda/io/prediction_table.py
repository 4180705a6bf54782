"""A classifier's `predictions.csv`, which keeps the rows of every input."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmuda.io.output_names import InputFolder, Namer
from mmuda.io.outputs import UNKNOWN, Origin, OutputFolder
from mmuda.io.tables import read_csv, write_csv

TABLE = "predictions.csv"
_SHARED = Origin(TABLE)  # The file belongs to no one input, but each of its rows does.

Pages = Mapping[int, tuple[str, float]]  # the label and confidence, by the page's index


class PredictionTable:
    """Raises UserError at once if the table in `folder` is one that must be kept as it is."""

    def __init__(self, folder: Path) -> None:
        self.path, self._folder = folder / TABLE, OutputFolder(folder)
        if self._folder.recorded(TABLE) == UNKNOWN:
            self._folder.note(TABLE, _SHARED)
        self._folder.require_replaceable(TABLE, _SHARED)

    def add(self, inputs: Sequence[InputFolder], pages: Mapping[Path, Pages]) -> dict[Path, Path]:
        """Write the rows of the files in `inputs`, and return the name that each is listed as."""
        folder = self._folder

        def rows_of(file: Path, name: Path) -> dict[str, list[str]]:
            is_stack = len(pages[file]) > 1
            return {
                name.as_posix() + (f"#{page + 1}" if is_stack else ""): [label, str(confidence)]
                for page, (label, confidence) in pages[file].items()
            }

        def owner(row: str) -> Origin | None:
            return (folder.recorded(_key(row)) or UNKNOWN) if row in rows else None

        with folder.locked():
            folder.require_replaceable(TABLE, _SHARED)
            listed = read_csv(self.path) if self.path.exists() else []
            rows = {row["path"]: [row["label"], row["confidence"]] for row in listed}
            for file, name in (pair for own in inputs for pair in own.usual_names.items()):
                for row, cells in rows_of(file, name).items():
                    if owner(row) == UNKNOWN and rows[row] == cells:
                        folder.note(_key(row), folder.origin_of(file))
            namer = Namer(lambda file, name: [*rows_of(file, name)], owner, folder.origin_of)
            names = namer.names(inputs)
            for file in pages:
                for row, cells in rows_of(file, names[file]).items():
                    rows[row] = cells
                    folder.note(_key(row), folder.origin_of(file))
            with folder.writing(TABLE, _SHARED) as scratch:
                lines = ([row, *cells] for row, cells in rows.items())
                write_csv(scratch, ("path", "label", "confidence"), lines)
        return names


def _key(row: str) -> str:
    return f"{TABLE}/{row}"

"""Tables in which a later `predict` replaces the rows of its own inputs, and keeps all others."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmuda.io.outputs import Origin, OutputFolder
from mmuda.io.tables import read_csv, write_csv


class SharedTable:
    """Raises UserError at once if the file `name` in `folder` must be kept as it is.

    Args:
        columns: the first ones, which an empty table has too. `path` is among them.
    """

    def __init__(self, folder: OutputFolder, name: str, columns: Sequence[str]) -> None:
        self.path, self._folder, self._columns = folder.folder / name, folder, columns
        folder.require_replaceable(name, Origin(name))

    def replace(self, names: Collection[str], rows: Sequence[Mapping[str, Any]]) -> None:
        """Put `rows` in place of those of the inputs `names`, and of their pages."""
        name = self.path.name
        with self._folder.locked():
            self._folder.require_replaceable(name, Origin(name))
            earlier = read_csv(self.path) if self.path.exists() else []
            kept = [row for row in earlier if re.sub(r"#\d+$", "", row["path"]) not in names]
            every = [*map(_with_numbers, kept), *rows]
            header = [*dict.fromkeys([*self._columns, *(title for row in every for title in row)])]
            with self._folder.writing(name, Origin(name)) as scratch:
                write_csv(scratch, header, ([row.get(t, "") for t in header] for row in every))


def listed_name(file: Path, name: Path) -> str:
    """The `path` of an input whose results are named `name`, which may repeat its extension."""
    return name.with_name(file.name).as_posix()


def page_names(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}#{number + 1}" for number in range(count)]


def _with_numbers(row: Mapping[str, str]) -> dict[str, Any]:
    """As text, a negative number would be written with the apostrophe that disarms a formula."""
    return {
        title: float(cell) if re.fullmatch(r"-\d+(\.\d+(e[-+]\d+)?|e[-+]\d+)", cell) else cell
        for title, cell in row.items()
        if cell
    }

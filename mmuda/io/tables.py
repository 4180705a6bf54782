"""Splitting the lines of users' tables, and writing tables in which their text stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmuda.files import replacing


def separator_of(header: str) -> str:
    return next((mark for mark in "\t;," if mark in header), " ")


def split_cells(line: str, separator: str) -> list[str]:
    """Stripped, and without the empty ones at the end."""
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells]


def column_titles(header: str, separator: str) -> list[str]:
    """Their letters and digits, in lower case."""
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in split_cells(header, separator)]


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""

    def inert(cell: object) -> object:
        is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if is_formula else cell

    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        csv.writer(file).writerows(map(inert, row) for row in (header, *rows))


def read_csv(path: Path) -> list[dict[str, str]]:
    """The rows that `write_csv` was given, as text."""
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        return [
            {title: re.sub(r"^'(?=[=+\-@\t\r])", "", cell) for title, cell in row.items()}
            for row in csv.DictReader(file)
        ]


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Iterable[str]) -> str:
        escaped = (re.sub(r"[\\|<>\[\]*`&~]|\b_|_\b", r"\\\g<0>", cell) for cell in cells)
        return f"| {' | '.join(' '.join(cell.split()) for cell in escaped)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])

"""Reading a user's list of classes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

from mmuda.datasets.masks import IGNORE, MAX_CLASSES, Colour, MaskFormat
from mmuda.errors import UserError, some
from mmuda.files import read_text
from mmuda.tables import column_titles, separator_of, split_cells

_NAME_COLUMNS = ("name", "classname", "labelname", "class", "classes", "category", "label")
_VALUE_COLUMNS = ("value", "maskvalue", "pixelvalue", "id", "classid", "labelid", "index")
_COLOUR_COLUMNS = (("r", "g", "b"), ("red", "green", "blue"))
_USE_A_TABLE = "write a table under a header row: `name`, `name,value` or `name,r,g,b`"
_GAP = r"[\s,;:=()\[\]\"]+"
_NUMBER = r"-?\d+(?:\.0+)?"


class _Row(NamedTuple):
    line: int
    name: str
    numbers: tuple[int, ...]


@dataclass(frozen=True)
class ClassList:
    """Class names in id order, with each one's mask value or colour if the file gives them."""

    names: list[str]
    values: list[int] | None = None
    colours: list[Colour] | None = None

    def mask_format(self, ignore: Sequence[int] = ()) -> MaskFormat:
        """`ignore` lists mask values; for painted masks, which have none, it lists class ids."""
        if self.colours:
            return MaskFormat(
                {}, {c: IGNORE if i in ignore else i for i, c in enumerate(self.colours)}
            )
        claimed = {value: i for i, value in enumerate(self.values or range(len(self.names)))}
        return MaskFormat({IGNORE: IGNORE} | claimed | dict.fromkeys(ignore, IGNORE))


def read_classes(path: Path, most: int = MAX_CLASSES) -> ClassList:
    """One class a line: `name`, `name value` or `name R G B`; or a table with a header row."""
    text = read_text(path, "classes file")
    lines = {
        number: line
        for number, line in enumerate(text.split("\n"), 1)
        if re.search(r"[^\s,;\"]", line) and not line.lstrip().startswith("#")
    }
    rows = _table_rows(path, lines)
    if rows is None:
        rows = _plain_rows(path, lines)
    if rows and _is_total(rows[-1], rows[:-1]):
        rows.pop()
    _check(path, rows, most)
    names = [row.name for row in rows]
    if len(rows[0].numbers) == 3:
        return ClassList(names, colours=[(r, g, b) for _, _, (r, g, b) in rows])
    return ClassList(names, values=[row.numbers[0] for row in rows] if rows[0].numbers else None)


def _is_total(last: _Row, others: Sequence[_Row]) -> bool:
    """As a spreadsheet adds under a table."""
    sums = tuple(map(sum, zip(*(row.numbers for row in others), strict=True)))
    return last.name.lower() in ("total", "sum") and bool(sums) and last.numbers == sums


def _refuse(path: Path, line: int, problem: str) -> NoReturn:
    raise UserError(f"{path}, line {line}: {problem}.")


def _table_rows(path: Path, lines: dict[int, str]) -> list[_Row] | None:
    """The rows under a header, or None if there is no header. Titles above it are passed over."""
    for position, (number, line) in enumerate(lines.items()):
        delimiter = separator_of(line)
        titles = column_titles(line, delimiter)
        if "".join(titles) in _NAME_COLUMNS:  # one column, whatever its names contain
            if position == 0 and titles != ["label"]:  # which is as likely a class
                below = list(lines.items())[1:]
                return [_Row(n, text.strip().strip(',;"'), ()) for n, text in below]
            continue
        name_at = next((titles.index(title) for title in _NAME_COLUMNS if title in titles), None)
        value_at = [titles.index(title) for title in _VALUE_COLUMNS if title in titles]
        colour_at = [[*map(titles.index, rgb)] for rgb in _COLOUR_COLUMNS if {*rgb} <= {*titles}]
        if name_at is None or not (value_at or colour_at):
            continue
        if len(value_at) > 1 or (value_at and colour_at):
            _refuse(path, number, "keep only the value column or the colours that the masks hold")
        rows = []
        for row_number, text in list(lines.items())[position + 1 :]:
            cells = split_cells(text, delimiter)
            extra = len(cells) - len(titles)
            if delimiter == " " and extra > 0:  # a name of several words
                end = name_at + extra + 1
                cells[name_at:end] = [" ".join(cells[name_at:end])]
            if len(cells) > len(titles):
                _refuse(
                    path, row_number, f"more cells than the header; quote names with {delimiter}"
                )
            cells += [""] * (len(titles) - len(cells))
            numbers = [cells[column] for column in value_at or colour_at[0]]
            if not all(re.fullmatch(_NUMBER, cell) for cell in numbers):
                _refuse(path, row_number, f"expected whole numbers, found {numbers}")
            rows.append(_Row(row_number, cells[name_at], tuple(int(float(n)) for n in numbers)))
        return rows
    return None


def _plain_rows(path: Path, lines: dict[int, str]) -> list[_Row]:
    """Rows in the one form that every line has. Numbers may also come before the name."""
    colour = _GAP.join([_NUMBER] * 3)
    forms = [
        form
        for numbers in (colour, _NUMBER)
        for form in (
            rf"(?P<name>.*?){_GAP}(?P<numbers>{numbers})(?:{_GAP})?",
            rf"(?:{_GAP})?(?P<numbers>{numbers}){_GAP}(?P<name>.*)",
        )
    ]
    for form in forms:
        found = {n: match for n, line in lines.items() if (match := re.fullmatch(form, line))}
        if len(found) == len(lines):
            rows = [
                _Row(
                    n,
                    match["name"].strip().strip(',;"'),
                    tuple(int(float(x)) for x in re.findall(_NUMBER, match["numbers"])),
                )
                for n, match in found.items()
            ]
            if all(re.search(rf"^{_NUMBER}{_GAP}|{_GAP}{_NUMBER}$", row.name) for row in rows):
                break  # more numbers than one value or one colour
            return rows
    for number, line in lines.items():
        if any(re.fullmatch(form, line) for form in forms):
            _refuse(
                path,
                number,
                f"cannot tell the name from the value in {line.strip()!r}. Give every line the "
                f"same form, or {_USE_A_TABLE}",
            )
        if re.search(r"[,;\t]", line.strip().strip(",;")) and not line.startswith('"'):
            _refuse(path, number, f"{line.strip()!r} has several cells; {_USE_A_TABLE}")
    return [_Row(number, line.strip().strip(',;"'), ()) for number, line in lines.items()]


def _check(path: Path, rows: list[_Row], most: int) -> None:
    if not 2 <= len(rows) <= most:
        raise UserError(
            f"{path} lists {len(rows)} classes. List 2 to {most}, one a line, "
            "the background included."
        )
    for line, name, numbers in rows:
        limit = 255 if len(numbers) == 3 else 2**16 - 1
        if not name:
            _refuse(path, line, "the class has no name")
        if not all(0 <= number <= limit for number in numbers):
            _refuse(path, line, f"{some(numbers)} is outside 0 to {limit}")
    for kind, counts in (
        ("name", Counter(row.name for row in rows)),
        ("value", Counter(" ".join(map(str, row.numbers)) for row in rows if row.numbers)),
    ):
        if repeated := [item for item, count in counts.items() if count > 1]:
            raise UserError(
                f"{path} has the {kind} {some(repeated)} more than once. Give each class its own; "
                f"if names end in numbers, {_USE_A_TABLE}."
            )

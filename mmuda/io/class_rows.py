"""The rows of a classes file that is plain text or a table."""

import re
from pathlib import Path
from typing import NamedTuple, NoReturn

from mmuda.io.tables import column_titles, separator_of, split_cells
from mmuda.utils.errors import UserError

NAME_COLUMNS = (
    "name",
    "classname",
    "labelname",
    "class",
    "classes",
    "category",
    "label",
    "names",
    "classnames",
    "labelnames",
    "categories",
    "categoryname",
    "labels",
)
VALUE_COLUMNS = ("value", "maskvalue", "pixelvalue", "id", "classid", "labelid", "index")
_COLOUR_COLUMNS = (("r", "g", "b"), ("red", "green", "blue"))
USE_A_TABLE = "write a table under a header row: `name`, `name,value` or `name,r,g,b`"
_GAP = r"[\s,;:=()\[\]\"]+"
NO_CLASS = "__ignore__"  # LabelMe lists it first, and gives it no class id
_NUMBER = r"-?\d+(?:\.0+)?"

# The label files of ITK-SNAP and of 3D Slicer or FreeSurfer. Their colours are only for display.
_VIEWERS_FORMS = (
    re.compile(r'(?P<value>\d+)(?:\s+[\d.]+){6}\s+"(?P<name>.*)"'),
    re.compile(r"(?P<value>\d+)\s+(?P<name>\S+)(?:\s+\d+){4}"),
)


class Row(NamedTuple):
    line: int
    name: str
    numbers: tuple[int, ...]


def text_rows(path: Path, text: str) -> list[Row]:
    lines = _bare_lines(path, text)
    for form in _VIEWERS_FORMS:
        found = {n: match for n, line in lines.items() if (match := form.fullmatch(line.strip()))}
        if len(found) == len(lines):
            return [Row(n, match["name"], (int(match["value"]),)) for n, match in found.items()]
    rows = _table_rows(path, lines)
    return _plain_rows(path, lines) if rows is None else rows


def _bare_lines(path: Path, text: str) -> dict[int, str]:
    """The lines that list something, by number, with no comments, bullets or arrows."""
    lines = {}
    for number, line in enumerate(text.split("\n"), 1):
        is_listed = re.search(r"[^\s,;\"]", line) and not line.lstrip().startswith("#")
        if is_listed and NO_CLASS not in re.split(_GAP, line):
            line = re.sub(r"\s+#\s.*|^\s*[-*•]\s+(?=\S)", "", line)
            lines[number] = re.sub(r"\s*(?:->|=>|→)\s*|\s[-–]\s(?=\d)|(?<=\d)\s[-–]\s", " ", line)
    numbered = [re.match(r"\s*(\d+)[.)]\s+(?=\S)", line) for line in lines.values()]
    if lines and all(numbered):
        if [int(match[1]) for match in numbered if match] != list(range(len(lines))):
            problem = "the numbers could count the lines or be the masks' values"
            refuse(path, min(lines), f"{problem}. Remove them, or {USE_A_TABLE}")
        return {number: line.split(maxsplit=1)[1] for number, line in lines.items()}
    return _without_index(path, _with_hex_colours_spelt_out(lines))


def _with_hex_colours_spelt_out(lines: dict[int, str]) -> dict[int, str]:
    found = {n: re.search(r"([\s,;])\"?#([0-9a-fA-F]{6})\"?[\s,;]*$", s) for n, s in lines.items()}
    spelt = {}
    for number, line in lines.items():
        if match := found[number]:
            line = match[1].join([line[: match.start()], *map(str, bytes.fromhex(match[2]))])
        elif any(found.values()):
            line = re.sub(r"(?i)([\s,;])(?:colou?r|hex|rgb)\s*$", r"\1r\1g\1b", line)
        spelt[number] = line
    return spelt


def _without_index(path: Path, lines: dict[int, str]) -> dict[int, str]:
    """pandas writes the numbers of the rows as a first column with no title."""
    first, *others = list(lines) or [0]
    if not (others and re.fullmatch(r"[,;\t]\s*\S.*", lines[first])):
        return lines
    cells = {number: line.split(lines[first][0], 1) for number, line in lines.items()}
    if not all(cells[number][0].isdecimal() for number in others):
        return lines
    if [int(cells[number][0]) for number in others] != list(range(len(others))):
        refuse(path, first, "the first column has no title. Head it `value`, or remove it")
    header = "name" if len(split_cells(cells[first][1], lines[first][0])) < 2 else cells[first][1]
    return {first: header} | {number: cells[number][-1] for number in others}


def refuse(path: Path, line: int, problem: str) -> NoReturn:
    raise UserError(f"{path}, line {line}: {problem}.")


def _is_header(line: str) -> bool:
    titles = set(column_titles(line, separator_of(line)))
    return bool(titles & {*NAME_COLUMNS} and titles & {*VALUE_COLUMNS, "r", "red"})


def _table_rows(path: Path, lines: dict[int, str]) -> list[Row] | None:
    """The rows under a header, or None if there is no header. Titles above it are passed over."""
    for position, (number, line) in enumerate(lines.items()):
        delimiter = separator_of(line)
        titles = column_titles(line, delimiter)
        if "".join(titles) in NAME_COLUMNS:  # one column, whatever its names contain
            below = dict(list(lines.items())[position + 1 :])
            if position == 0 and any(map(_is_header, below.values())):
                continue  # This line is a title above the header.
            if position == 0 and titles == ["label"]:
                problem = f"{line.strip()!r} could be a header or a class"
                refuse(path, number, f"{problem}. Make it `name`, or put `name` above it")
            if position == 0:
                return [Row(n, text.strip().strip(',;"'), ()) for n, text in below.items()]
            continue
        name_at = next((titles.index(title) for title in NAME_COLUMNS if title in titles), None)
        value_at = [titles.index(title) for title in VALUE_COLUMNS if title in titles]
        colour_at = [[*map(titles.index, rgb)] for rgb in _COLOUR_COLUMNS if {*rgb} <= {*titles}]
        if name_at is None or not (value_at or colour_at):
            continue
        if len(value_at) > 1 or (value_at and colour_at):
            refuse(path, number, "keep only the value column or the colours that the masks hold")
        rows = []
        for row_number, text in list(lines.items())[position + 1 :]:
            cells = split_cells(text, delimiter)
            extra = len(cells) - len(titles)
            if delimiter == " " and extra > 0:  # a name of several words
                end = name_at + extra + 1
                cells[name_at:end] = [" ".join(cells[name_at:end])]
            if len(cells) > len(titles):
                refuse(
                    path, row_number, f"more cells than the header; quote names with {delimiter}"
                )
            cells += [""] * (len(titles) - len(cells))
            numbers = [cells[column] for column in value_at or colour_at[0]]
            if not all(re.fullmatch(_NUMBER, cell) for cell in numbers):
                refuse(path, row_number, f"expected whole numbers, found {numbers}")
            rows.append(Row(row_number, cells[name_at], tuple(int(float(n)) for n in numbers)))
        return rows
    return None


def _plain_rows(path: Path, lines: dict[int, str]) -> list[Row]:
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
                Row(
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
            refuse(
                path,
                number,
                f"cannot tell the name from the value in {line.strip()!r}. Give every line the "
                f"same form, or {USE_A_TABLE}",
            )
        if re.search(r"[,;\t]", line.strip().strip(",;")) and not line.startswith('"'):
            refuse(path, number, f"{line.strip()!r} has several cells; {USE_A_TABLE}")
    return [Row(number, line.strip().strip(',;"'), ()) for number, line in lines.items()]

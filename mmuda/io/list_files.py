"""Reading files of `path label` lines."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mmuda.files import ALL_IMAGE_ENDINGS, VIDEO_ENDINGS, read_text
from mmuda.io.tables import column_titles, separator_of, split_cells
from mmuda.utils.errors import UserError

_IMAGE = "(?i:{})".format("|".join(map(re.escape, ALL_IMAGE_ENDINGS + VIDEO_ENDINGS)))
_ROW = re.compile(rf'(?:"(?P<quoted>.*?{_IMAGE})\s*"|(?P<path>.*?{_IMAGE}))(?P<rest>[\s,;].*)?')
_PATH_COLUMNS = {"path", "file", "filename", "filepath", "image", "imagepath", "imagename"}
_LABEL_COLUMNS = ("label", "class", "category", "classname", "labelname", "classid", "target")


class Entry(NamedTuple):
    line: int
    path: PurePosixPath
    label: str | None  # a whole number is written plainly: 3, not 03 or 3.0


def read_list(file: Path, need_labels: bool = True) -> list[Entry]:
    """A path ends with an image's extension, so it may hold spaces. Titles are passed over."""
    entries: list[Entry] = []
    titles: dict[int, str] = {}
    header = ""
    for number, line in enumerate(_with_paths_first(read_text(file, "list").split("\n")), 1):
        line = line.strip().strip(",;").strip()
        if not line.strip(',;" \t') or line.startswith("# "):
            continue
        match = _ROW.fullmatch(line)
        is_row = entries or _is_header(header) or re.search(rf"{_IMAGE}|\.\w+[\s,;]+\d+$", line)
        if not (match or is_row):
            header = titles[number] = line
            continue
        label = _label(match["rest"] or "", header) if match and need_labels else None
        if not match or (need_labels and not label) or re.search(f"{_IMAGE}\\s", label or ""):
            raise _no_row(file, number, line)
        path = _unescaped(match["path"] or match["quoted"].replace('""', '"'))
        entries.append(Entry(number, PurePosixPath(path.replace("\\", "/")), label))
    if not entries:
        raise UserError(f"The list {file} names no image. Give each path with its extension.")
    _refuse_rows_among_titles(file, titles, entries)
    return entries


def class_number(entry: Entry, file: Path) -> int:
    if not (entry.label and entry.label.isdecimal()):
        raise UserError(f"{file}, line {entry.line}: {entry.label!r} is not a class number.")
    return int(entry.label)


def _no_row(file: Path, number: int, line: str) -> UserError:
    return UserError(
        f"{file}, line {number}: {line!r} is not an image's path and then one class. End the path "
        "with the extension of a format that is read, quote names that hold the separator, and "
        "head the class's column `label`."
    )


def _is_header(line: str) -> bool:
    """Whether it names the columns, so that only rows can follow it."""
    titles = column_titles(line, separator_of(line))
    return len(titles) > 1 and titles[0] in _PATH_COLUMNS and (len(titles) < 3 or " " not in line)


def _refuse_rows_among_titles(file: Path, titles: Mapping[int, str], rows: Sequence[Entry]) -> None:
    labels = {row.label for row in rows}
    for number, line in titles.items():
        first, *others = split_cells(line, separator_of(line))
        names_file = re.fullmatch(r"\S+\.[A-Za-z]\w{1,4}|[^\W\d]+[-_/]?\d+", first)
        is_like_rows = names_file or (" " not in first and set(others) & labels)
        if len(others) == 1 and is_like_rows and not _is_header(line):
            raise _no_row(file, number, line)


def _with_paths_first(lines: list[str]) -> list[str]:
    """Under a header that has them in a later column."""
    for number, line in enumerate(takewhile(lambda text: not re.search(_IMAGE, text), lines)):
        if (separator := separator_of(line)) == " ":  # a title, which may have any word
            continue
        titles = column_titles(line, separator)
        if column := next((i for i, title in enumerate(titles) if title in _PATH_COLUMNS), 0):
            text = io.StringIO()
            for cells in (split_cells(row, separator) for row in lines[number:]):
                moved = [*cells[column : column + 1], *cells[:column], *cells[column + 1 :]]
                csv.writer(text, delimiter=separator, lineterminator="\n").writerow(moved)
            return lines[:number] + text.getvalue().split("\n")
    return lines


def _label(rest: str, header: str) -> str | None:
    """From what follows the path."""
    label, marked = rest.strip(), re.match(r" *([,;\t])", rest)
    separator = marked[1] if marked else " "
    titles = column_titles(header, separator)
    cells = split_cells(rest, separator) if marked else ["", *split_cells(label, " ")]
    column = next((titles.index(name) for name in _LABEL_COLUMNS if name in titles), 0)
    has_more_columns = len(titles) > 2 and _is_header(",".join(titles[:2]))
    if marked or (column and has_more_columns):
        if column and len(cells) <= len(titles):
            cells = cells[column : column + 1]
        elif has_more_columns or (cells[1:2] == [""] and cells[-1] == "1"):
            return None  # With one column for each class, every label would read as 1.
        filled = [cell for cell in cells if cell]
        label = filled[0] if len(filled) == 1 else ""
    elif re.fullmatch(r"[\d.]+(\s+[\d.]+)+", label):
        return None
    elif re.fullmatch('".*"', label):
        label = label[1:-1]
    whole = re.fullmatch(r"(-?[0-9]{1,9})(\.0+)?", label := _unescaped(label))
    return str(int(whole[1])) if whole else label


def _unescaped(cell: str) -> str:
    """Without the apostrophe that `write_csv` puts before text that looks like a formula."""
    return re.sub(r"^'(?=[=+\-@])", "", cell)

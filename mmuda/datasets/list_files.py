"""Reading files of `path label` lines."""

import csv
import io
import re
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mmuda.errors import UserError
from mmuda.files import IMAGE_ENDINGS, read_text
from mmuda.tables import column_titles, separator_of, split_cells

_IMAGE = "(?i:{})".format("|".join(map(re.escape, IMAGE_ENDINGS)))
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
    header = ""
    for number, line in enumerate(_with_paths_first(read_text(file, "list").split("\n")), 1):
        line = line.strip().strip(",;").strip()
        if not line.strip(',;" \t') or line.startswith("# "):
            continue
        match = _ROW.fullmatch(line)
        if not (match or entries or re.search(rf"{_IMAGE}|\.\w+[\s,;]+\d+$", line)):
            header = line
            continue
        label = _label(match["rest"] or "", header) if match and need_labels else None
        if not match or (need_labels and not label):
            raise UserError(
                f"{file}, line {number}: {line!r} is not an image's path and then one class. "
                "Quote names that hold the separator, or head the class's column `label`."
            )
        path = match["path"] or match["quoted"].replace('""', '"')
        entries.append(Entry(number, PurePosixPath(path.replace("\\", "/")), label))
    if not entries:
        raise UserError(f"The list {file} names no image.")
    return entries


def class_number(entry: Entry, file: Path) -> int:
    if not (entry.label and entry.label.isdecimal()):
        raise UserError(f"{file}, line {entry.line}: {entry.label!r} is not a class number.")
    return int(entry.label)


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
    label = rest.strip()
    if separator := re.match(r" *([,;\t])", rest):
        titles, cells = column_titles(header, separator[1]), split_cells(rest, separator[1])
        column = next((titles.index(name) for name in _LABEL_COLUMNS if name in titles), 0)
        if column and len(cells) <= len(titles):
            cells = cells[column : column + 1]
        filled = [cell.strip() for cell in cells if cell.strip()]
        label = filled[0] if len(filled) == 1 else ""
    elif re.fullmatch(r"[\d.]+(\s+[\d.]+)+", label):
        return None
    elif re.fullmatch('".*"', label):
        label = label[1:-1]
    return str(int(whole[1])) if (whole := re.fullmatch(r"([0-9]{1,9})(\.0+)?", label)) else label

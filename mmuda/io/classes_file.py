"""Reading a user's list of classes."""

import json
import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import yaml

from mmuda.files import read_text
from mmuda.io.class_rows import (
    NAME_COLUMNS,
    NO_CLASS,
    USE_A_TABLE,
    VALUE_COLUMNS,
    Row,
    refuse,
    text_rows,
)
from mmuda.io.masks import IGNORE, MAX_CLASSES, Colour, MaskFormat
from mmuda.io.names import is_background, label_key, spelling_key, words_of
from mmuda.utils.errors import UserError, some

_RANGE = re.compile(r"(?<![\w.])(\d+)\.\.(\d+)\b")
_HEX = re.compile(r"#[0-9a-fA-F]{6}")
_TITLE = re.compile(r"(?i):$|\b(class(es)?|labels?|categories|legend|names?|data ?set|list)\b")


@dataclass(frozen=True)
class ClassList:
    """Class names in id order, with each one's mask value or colour if the file gives them.

    Attributes:
        further: the class id, or IGNORE, of more values or colours.
        may_have_title: whether the first name looks like the file's title.
    """

    names: list[str]
    values: list[int] | None = None
    colours: list[Colour] | None = None
    further: Mapping[Any, int] = field(default_factory=dict)
    may_have_title: bool = False

    def mask_format(self, ignore: Sequence[int] = ()) -> MaskFormat:
        """`ignore` lists mask values; for painted masks, which have none, it lists class ids."""
        if self.colours:
            return MaskFormat({}, {c: IGNORE if i in ignore else i for c, i in self._ids.items()})
        return MaskFormat({IGNORE: IGNORE} | self._ids | dict.fromkeys(ignore, IGNORE))

    @property
    def _ids(self) -> dict[Any, int]:
        marks: Sequence[Any] = self.colours or self.values or range(len(self.names))
        return {mark: index for index, mark in enumerate(marks)} | dict(self.further)

    def without_ignore(self) -> Self:
        """The name `ignore` is reserved for pixels with no label, as in nnU-Net."""
        kept = [index for index, name in enumerate(self.names) if name.casefold() != "ignore"]
        if len(kept) in (1, len(self.names)):
            return self
        values = self.values or range(len(self.names))
        return replace(
            self,
            names=[self.names[index] for index in kept],
            values=None if self.colours else [values[index] for index in kept],
            colours=self.colours and [self.colours[index] for index in kept],
            further={m: kept.index(i) if i in kept else IGNORE for m, i in self._ids.items()},
        )


def read_classes(path: Path, most: int = MAX_CLASSES) -> ClassList:
    """One class a line: `name`, `name value` or `name R G B`; or a table with a header row.

    A name that is repeated, or has a range such as `10..19`, has all of those values.
    """
    text = unicodedata.normalize("NFC", read_text(path, "classes file")).replace("\0", "")
    rows, has_title = _structured_rows(path, text), False
    if rows is None:
        rows = _rows_with_ranges(path, text)
        has_title = _begins_with_title(rows, text)
    if rows and _is_total(rows[-1], rows[:-1]):
        rows.pop()
    _check(path, rows, most)
    if not rows[0].numbers:
        return ClassList([row.name for row in rows], may_have_title=has_title)
    is_painted = len(rows[0].numbers) == 3
    marks: dict[str, list[Any]] = {}
    for row in rows:
        marks.setdefault(row.name, []).append(row.numbers if is_painted else row.numbers[0])
    first = [own[0] for own in marks.values()]
    further = {mark: index for index, own in enumerate(marks.values()) for mark in own[1:]}
    return ClassList(
        [*marks], None if is_painted else first, first if is_painted else None, further
    )


def doubt_of_title(names: Sequence[str], amounts: Sequence[float]) -> str | None:
    """For a first name that looks like a title. A title leaves the first or last class unused."""
    if not (unused := [names[end] for end in (-1, 0) if not amounts[end]]):
        return None
    return (
        f"The first line of the classes file, {names[0]!r}, looks like a title, and no label is "
        f"{unused[0]!r}. Remove a title, which shifts every name by one. If it is a class, put "
        "the header `name` above it."
    )


def doubt_of_spellings(names: Sequence[str]) -> str | None:
    """For names that differ only in their case, a full stop, or what joins their words."""
    spellings: dict[object, list[str]] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).rstrip(".")
        spellings.setdefault((label_key(plain), words_of(plain)), []).append(name)
    if not (alike := next((own for own in spellings.values() if len(own) > 1), None)):
        return None
    return (
        f"{some(map(repr, alike))} may be one class or several. For one class, spell them alike "
        "and write each mask value after its name. For several, rename them."
    )


def _rows_with_ranges(path: Path, text: str) -> list[Row]:
    lines, rows = text.split("\n"), []
    for row in text_rows(path, _RANGE.sub(r"\1", text)):
        if not (match := _RANGE.search(lines[row.line - 1].partition(" # ")[0])):
            rows.append(row)
        elif row.numbers == (int(match[1]),) and int(match[1]) <= int(match[2]) < 2**16:
            rows += [row._replace(numbers=(value,)) for value in _values_in(match[0])]
        else:
            refuse(path, row.line, f"{match[0]} is no rising range of mask values below 65536")
    return rows


def _values_in(entry: Any) -> Iterator[int]:
    """Of a number, a range or a list of them."""
    for item in entry if isinstance(entry, list) else [entry]:
        first, last = match.groups() if (match := _RANGE.fullmatch(str(item))) else (item, item)
        yield from range(int(first), min(int(last), max(int(first), 2**16)) + 1)


def _begins_with_title(rows: Sequence[Row], text: str) -> bool:
    """Whether the first line stands out from the names below it."""
    if len(rows) < 3 or text.split("\n")[: rows[0].line - 1] != [""] * (rows[0].line - 1):
        return False
    first, *others = (row.name for row in rows)
    if is_background(first):
        return False
    return bool(
        _TITLE.search(first)
        or is_background(others[0])
        or rows[1].line - rows[0].line > rows[2].line - rows[1].line
        or (first[:1].isupper() and not any(name[:1].isupper() for name in others))
        or len(first.split()) > max(len(name.split()) for name in others)
        or (bool(re.search(r"\d", first)) and not re.search(r"\d", "".join(others)))
    )


def is_coco(path: Path) -> bool:
    return path.suffix.lower() == ".json" and '"annotations"' in read_text(path, "classes file")


def _structured_rows(path: Path, text: str) -> list[Row] | None:
    """Of a list or a mapping in JSON or YAML, as in YOLO's `names` and nnU-Net's `labels`."""
    parse: Any = {".json": json.loads, ".yaml": yaml.safe_load, ".yml": yaml.safe_load}
    if path.suffix.lower() not in parse:
        return None
    try:
        content = parse[path.suffix.lower()](text)
        for key in ("names", "labels", "classes", "id2label"):
            if isinstance(content, dict) and isinstance(content.get(key), dict | list):
                content = content[key]
        if isinstance(content, list) and all(isinstance(item, dict) for item in content):
            rows = [_row_of_record(path, line, item) for line, item in enumerate(content, 1)]
            if len({len(row.numbers) for row in rows}) > 1:
                raise ValueError("The records differ in form.")
        elif isinstance(content, dict) and all(_HEX.fullmatch(str(v)) for v in content.values()):
            rows = [Row(n, name, _colour(c)) for n, (name, c) in enumerate(content.items(), 1)]
        elif isinstance(content, list):
            rows = [Row(line, name, ()) for line, name in enumerate(content, 1)]
        else:
            by_value = all(str(key).isdecimal() for key in content)
            entries = [(k, v) if by_value else (v, k) for k, v in content.items()]
            if all(isinstance(entry, list) and len(entry) == 3 for entry, _ in entries):
                raise UserError(
                    f"Each class in {path} has three numbers, which could be a colour or three "
                    f"values. Instead, {USE_A_TABLE}."
                )
            pairs = sorted((value, name) for entry, name in entries for value in _values_in(entry))
            if len(dict(pairs)) < len(pairs):
                raise UserError(
                    f"In {path}, a mask value is in more than one class, as in nnU-Net's regions. "
                    "Give --classes a file with one class for each value."
                )
            rows = [Row(line, name, (value,)) for line, (value, name) in enumerate(pairs, 1)]
        return [row._replace(name=row.name.strip()) for row in rows if row.name != NO_CLASS]
    except (AttributeError, KeyError, TypeError, ValueError, yaml.YAMLError) as error:
        raise UserError(
            f"{path} is neither a list of names in quotes nor a mapping between names and mask "
            "values. Write it so, or give a text file with one class a line."
        ) from error


def _row_of_record(path: Path, line: int, record: Mapping[str, Any]) -> Row:
    """Of an object such as `{"id": 1, "name": "car"}`, whose keys are like a table's header."""
    cells = {spelling_key(key): cell for key, cell in record.items()}
    marks: list[tuple[int, ...]] = [
        (operator.index(cells[k]),) for k in VALUE_COLUMNS if k in cells
    ]
    marks += [_colour(cells[key]) for key in ("color", "colour", "rgb") if key in cells]
    if len(marks) > 1 or "trainid" in cells:
        raise UserError(
            f"Each class in {path} has several values or colours. Keep only what the masks hold."
        )
    name = [cells[key] for key in NAME_COLUMNS if key in cells] or [cells["title"]]
    return Row(line, name[0], marks[0] if marks else ())


def _colour(entry: Any) -> Colour:
    red, green, blue = bytes.fromhex(entry.removeprefix("#")) if isinstance(entry, str) else entry
    return operator.index(red), operator.index(green), operator.index(blue)


def _is_total(last: Row, others: Sequence[Row]) -> bool:
    """As a spreadsheet adds under a table."""
    sums = tuple(map(sum, zip(*(row.numbers for row in others), strict=True)))
    return last.name.lower() in ("total", "sum") and bool(sums) and last.numbers == sums


def _check(path: Path, rows: list[Row], most: int) -> None:
    count = len({row.name for row in rows}) if rows and rows[0].numbers else len(rows)
    if not 2 <= count <= most:
        raise UserError(
            f"{path} lists {count} class{'es' * (count != 1)}. List 2 to {most}, one a "
            "line, the background included."
        )
    if spelling_key(rows[0].name) in VALUE_COLUMNS and all(r.name.isdecimal() for r in rows[1:]):
        refuse(path, rows[0].line, f"this column holds values, and no names; {USE_A_TABLE}")
    for line, name, numbers in rows:
        limit = 255 if len(numbers) == 3 else 2**16 - 1
        if not name:
            refuse(path, line, "the class has no name")
        if not all(0 <= number <= limit for number in numbers):
            refuse(path, line, f"{some(numbers)} is outside 0 to {limit}")
    for kind, counts in (
        ("name", Counter(row.name for row in rows if not row.numbers)),
        ("value", Counter(" ".join(map(str, row.numbers)) for row in rows if row.numbers)),
    ):
        if repeated := [item for item, count in counts.items() if count > 1]:
            raise UserError(
                f"{path} has the {kind} {some(repeated)} more than once. Give each class its own; "
                f"if names end in numbers, {USE_A_TABLE}."
            )

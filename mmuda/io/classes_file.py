"""Reading a user's list of classes."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from mmuda.files import read_text
from mmuda.io.class_rows import NO_CLASS, USE_A_TABLE, Row, refuse, text_rows
from mmuda.io.masks import IGNORE, MAX_CLASSES, Colour, MaskFormat
from mmuda.utils.errors import UserError, some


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
    rows = _structured_rows(path, text)
    if rows is None:
        rows = text_rows(path, text)
    if rows and _is_total(rows[-1], rows[:-1]):
        rows.pop()
    _check(path, rows, most)
    names = [row.name for row in rows]
    if len(rows[0].numbers) == 3:
        return ClassList(names, colours=[(r, g, b) for _, _, (r, g, b) in rows])
    return ClassList(names, values=[row.numbers[0] for row in rows] if rows[0].numbers else None)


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
        if isinstance(content, list):
            rows = [Row(line, name, ()) for line, name in enumerate(content, 1)]
        else:
            by_value = all(str(key).isdecimal() for key in content)
            pairs = sorted((int(k), v) if by_value else (int(v), k) for k, v in content.items())
            rows = [Row(line, name, (value,)) for line, (value, name) in enumerate(pairs, 1)]
        return [row._replace(name=row.name.strip()) for row in rows if row.name != NO_CLASS]
    except (AttributeError, TypeError, ValueError, yaml.YAMLError) as error:
        raise UserError(
            f"{path} is neither a list of names in quotes nor a mapping between names and mask "
            "values. Write it so, or give a text file with one class a line."
        ) from error


def _is_total(last: Row, others: Sequence[Row]) -> bool:
    """As a spreadsheet adds under a table."""
    sums = tuple(map(sum, zip(*(row.numbers for row in others), strict=True)))
    return last.name.lower() in ("total", "sum") and bool(sums) and last.numbers == sums


def _check(path: Path, rows: list[Row], most: int) -> None:
    if not 2 <= len(rows) <= most:
        raise UserError(
            f"{path} lists {len(rows)} class{'es' * (len(rows) != 1)}. List 2 to {most}, one a "
            "line, the background included."
        )
    for line, name, numbers in rows:
        limit = 255 if len(numbers) == 3 else 2**16 - 1
        if not name:
            refuse(path, line, "the class has no name")
        if not all(0 <= number <= limit for number in numbers):
            refuse(path, line, f"{some(numbers)} is outside 0 to {limit}")
    for kind, counts in (
        ("name", Counter(row.name for row in rows)),
        ("value", Counter(" ".join(map(str, row.numbers)) for row in rows if row.numbers)),
    ):
        if repeated := [item for item, count in counts.items() if count > 1]:
            raise UserError(
                f"{path} has the {kind} {some(repeated)} more than once. Give each class its own; "
                f"if names end in numbers, {USE_A_TABLE}."
            )

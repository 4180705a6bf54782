"""Reading files of `path label` lines."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mmuda.errors import UserError
from mmuda.files import read_text


class Entry(NamedTuple):
    line: int
    path: PurePosixPath
    label: int | None


def read_list(file: Path, need_labels: bool = True) -> list[Entry]:
    """Paths may hold spaces, so the label is what follows the last one."""
    text = read_text(file, "list")
    entries = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line:
            continue
        match = re.fullmatch(r"(.*\S)\s+([0-9]+)", line)
        if need_labels and not match:
            raise UserError(f"{file}, line {number}: {line!r} is not a path and a class number.")
        path = PurePosixPath((match[1] if match else line).replace("\\", "/"))
        entries.append(Entry(number, path, int(match[2]) if match and need_labels else None))
    if not entries:
        raise UserError(f"The list {file} is empty.")
    return entries

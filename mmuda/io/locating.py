"""Finding a data set's folders, and saying what is wrong when they are not there."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from mmuda.files import StrPath
from mmuda.io.names import spelling_key
from mmuda.utils.errors import UserError, some


def find_entry(folder: Path, *names: str) -> Path:
    """The entry of `folder` that has one of the names, however spelt; else where it should be."""
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    for name in names:
        if (folder / name).exists():
            return folder / name
        found = [entry for entry in entries if spelling_key(entry.name) == spelling_key(name)]
        if len(found) > 1:
            raise UserError(f"{some(found)} could each be {name}. Keep one.")
        if found:
            return found[0]
    return folder / names[0]


def full_domain_name(given: str, domains: Mapping[str, Sequence[str]], title: str) -> str:
    """`domains` has each domain's other names. With none listed, any name is taken."""
    for name, others in domains.items():
        if spelling_key(given) in map(spelling_key, (name, *others)):
            return name
    if domains:
        raise UserError(f"{title} has no domain {given!r}, only {some(domains, 9)}.")
    return given


def refuse_layout(
    problem: str, root: Path, expected: Sequence[StrPath], sought: Path, cure: str | None = None
) -> NoReturn:
    """The default `cure` suits a benchmark's data set."""
    unpack = f"Unpack the data set as shown, or give --data-root the folder that holds {root.name}/"
    existing = next(folder for folder in (sought, *sought.parents) if folder.is_dir())
    lines = [
        f"{problem}.",
        "Expected:",
        f"  {root}/",
        *(f"    {path}" for path in expected),
        "Found:",
        f"  {existing}/",
        *(_tree(existing, levels=2, indent="    ") or ["    (nothing)"]),
        f"{cure or unpack}.",
    ]
    raise UserError("\n".join(lines))


def _tree(folder: Path, levels: int, indent: str, width: int = 6) -> list[str]:
    try:
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except PermissionError:
        return [f"{indent}(not readable)"]
    lines = []
    for entry in entries[:width]:
        lines.append(indent + entry.name + ("/" if entry.is_dir() else ""))
        if entry.is_dir() and levels > 1:
            lines += _tree(entry, levels - 1, indent + "  ", width=3)
    if len(entries) > width:
        lines.append(f"{indent}... and {len(entries) - width} more")
    return lines

"""A folder of results, in which a file is only ever replaced by one made from the same input."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from mmuda.files import PREDICTED, relative_path, replacing
from mmuda.utils.errors import UserError

# As in `PREDICTED`, these records have a JSON line for each file: its path, SHA-256 and `Origin`.
EXPORTS = ".mmuda-exports"
TABLES = ".mmuda-tables"


class Origin(NamedTuple):
    """An input. It stays the same one if it is edited in its `place`, or moved unchanged."""

    place: str = ""
    digest: str = ""

    def is_same(self, other: "Origin") -> bool:
        return any(own and own == theirs for own, theirs in zip(self, other, strict=True))


UNKNOWN = Origin()  # Version 0.2 recorded its files, but not their inputs.


class OutputFolder:
    """`option` is what a message asks the user to change."""

    def __init__(self, folder: Path, option: str = "--out", record: str = PREDICTED) -> None:
        self.folder, self._option, self._record = folder, option, folder / record
        self._digests: dict[str, set[str]] = defaultdict(set)
        self._origins: dict[str, Origin] = {}
        self._inputs: dict[Path, Origin] = {}
        self._bytes_read = 0
        self._read_record()

    def origin_of(self, file: Path) -> Origin:
        """What stands for an input file in the record."""
        if file not in self._inputs:
            place = relative_path(file.parent.resolve() / file.name, self.folder.resolve())
            self._inputs[file] = Origin(place, sha256(file) if file.is_file() else "")
        return self._inputs[file]

    def recorded(self, name: str) -> Origin | None:
        """The input that `name` was last written for."""
        return self._origins.get(name)

    def owner(self, name: str) -> Origin | None:
        """As `recorded`, while the file is still there."""
        return self.recorded(name) if (self.folder / name).exists() else None

    def note(self, name: str, origin: Origin, digest: str = "") -> None:
        """Record that `name`, which is a file or a row of one, belongs to `origin`."""
        if self.recorded(name) != origin or digest not in self._digests[name]:
            self._origins[name] = origin
            self._digests[name].add(digest)
            with self._record.open("a", encoding="ascii") as record:
                record.write(f"\n{json.dumps([name, digest, *origin])}\n")

    def require_replaceable(self, name: str, origin: Origin) -> None:
        """Raises UserError if writing `name` for `origin` would lose anything."""
        path = self.folder / name
        if not path.exists():
            return
        digest = sha256(path) if path.is_file() else None
        self._read_record()  # Another process records a file before it writes it.
        owner = self.recorded(name)
        if owner is None:
            reason = "is not a file that mmuda has a record of"
        elif digest not in self._digests[name]:
            reason = "was changed after mmuda wrote it"
        elif not owner.is_same(origin):
            reason = "is not recorded as a result of this input"
        else:
            return
        raise UserError(
            f"{path} {reason}, so it is kept. Move or delete it, or give another {self._option}."
        )

    @contextmanager
    def writing(self, name: Path | str, origin: Origin) -> Iterator[Path]:
        """A scratch file that becomes `name`. Raises UserError if that would lose anything."""
        with self.writing_all([Path(name).as_posix()], origin) as (scratch,):
            yield scratch

    @contextmanager
    def writing_all(self, names: Sequence[str], origin: Origin) -> Iterator[list[Path]]:
        """As `writing`, for files that belong together: if one must be kept, all are."""
        with ExitStack() as stack:
            paths = [self.folder / name for name in names]
            scratches = [stack.enter_context(replacing(path, durable=False)) for path in paths]
            yield scratches
            digests = [sha256(scratch) for scratch in scratches]
            for name, path, digest in zip(names, paths, digests, strict=True):
                if not (path.is_file() and sha256(path) == digest):
                    self.require_replaceable(name, origin)
            for name, digest in zip(names, digests, strict=True):
                owner = self.owner(name)
                is_anothers = owner is not None and owner != UNKNOWN and not owner.is_same(origin)
                if not is_anothers:  # Two inputs may have equal results, such as empty masks.
                    self.note(name, origin, digest)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For adding to a table that other processes may be adding to."""
        with FileLock(f"{self._record}.lock"):
            self._read_record()
            yield

    def _read_record(self) -> None:
        """Only the lines that are new since the last call."""
        with suppress(FileNotFoundError, NotADirectoryError), self._record.open("rb") as record:
            record.seek(self._bytes_read)
            for line in record:
                with suppress(ValueError):  # A killed process may have left half a line.
                    name, digest, *origin = json.loads(line)
                    self._digests[name].add(digest)
                    self._origins[name] = Origin(*origin)
                self._bytes_read += len(line) if line.endswith(b"\n") else 0


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

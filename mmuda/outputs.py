"""A folder of predictions, in which only mmuda's own unchanged files are ever replaced."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mmuda.errors import UserError
from mmuda.files import replacing
from mmuda.tables import write_csv

RECORD = ".mmuda-predictions"  # It has a JSON line for each file written: its path and SHA-256.


class OutputFolder:
    def __init__(self, folder: Path, option: str = "--out") -> None:
        self.folder, self._option = folder, option
        self._written: dict[str, set[str]] = defaultdict(set)
        record = folder / RECORD
        for line in record.read_bytes().splitlines() if record.is_file() else ():
            with suppress(ValueError):  # A killed process may have left half a line.
                name, digest = json.loads(line)
                self._written[name].add(digest)

    @contextmanager
    def writing(self, name: Path | str) -> Iterator[Path]:
        """A scratch file that becomes `name`. Raises UserError if that would lose a user's work."""
        path, key = self.folder / name, Path(name).as_posix()
        with replacing(path, durable=False) as scratch:
            yield scratch
            digest = _sha256(scratch)
            if path.exists() and _sha256(path) not in {digest, *self._written[key]}:
                raise UserError(
                    f"{path} was changed after mmuda wrote it, or mmuda has no record of it, so "
                    f"it is kept. Move or delete it, or give another {self._option}."
                )
            self._written[key].add(digest)
            with (self.folder / RECORD).open("a", encoding="ascii") as record:
                record.write(f"\n{json.dumps([key, digest])}")


def write_class_predictions(folder: Path, rows: Iterable[tuple[str, str, float]]) -> None:
    with OutputFolder(folder).writing("predictions.csv") as scratch:
        write_csv(scratch, ("path", "label", "confidence"), rows)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

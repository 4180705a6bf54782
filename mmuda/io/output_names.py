"""Naming each input's results so that they take the place of no other input's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from posixpath import dirname

from mmuda.io.outputs import Origin
from mmuda.utils.errors import UserError


@dataclass(frozen=True)
class InputFolder:
    """Input files whose results stay together.

    Attributes:
        files: each file's path within `folder`.
        is_named: whether results always go under the folder's name, and not only after a clash.
    """

    folder: Path
    files: Mapping[Path, Path]
    is_named: bool = False

    @property
    def prefixes(self) -> list[Path]:
        """Ever longer ends of the folder's path."""
        parts = self.folder.resolve().parts[1:]
        lengths = range(min(self.is_named, len(parts)), len(parts) + 1)
        return [Path(*parts[len(parts) - length :]) for length in lengths]

    @property
    def usual_names(self) -> dict[Path, Path]:
        """Those that the files get if nothing clashes."""
        prefix = self.prefixes[0]
        return {file: prefix / name for file, name in self.files.items()}


class Namer:
    """Gives each input a name, which is the path of its results but for the extension.

    A folder whose names clash with another's goes under its own name. Of two files that differ
    only in their extension, the second keeps that in its name.

    Args:
        results_of: the files or rows that an input would get under a name.
        owner: the input that a file or row was written for, or None if there is no such result.
        origin_of: what stands for an input in `owner`'s answers.
    """

    def __init__(
        self,
        results_of: Callable[[Path, Path], Sequence[str]],
        owner: Callable[[str], Origin | None],
        origin_of: Callable[[Path], Origin],
    ) -> None:
        self._results_of, self._owner, self._origin_of = results_of, owner, origin_of
        self._claimed: dict[str, Origin] = {}

    def names(self, inputs: Iterable[InputFolder]) -> dict[Path, Path]:
        names = {}
        for own in inputs:
            prefixes = own.prefixes
            while len(prefixes) > 1 and not self._suits(prefixes[0], own):
                del prefixes[0]
            # Masks are PNG files, so `a.png` is the name that the input `a.png` should get.
            for file in sorted(own.files, key=lambda file: file.suffix.lower() != ".png"):
                found = (self._free_name(file, prefix / own.files[file]) for prefix in prefixes)
                if not (name := next(filter(None, found), None)):
                    raise UserError(f"Other results have every name for {file}. Change --out.")
                names[file] = name
                self._claimed |= dict.fromkeys(self._results_of(file, name), self._origin_of(file))
        return names

    def _suits(self, prefix: Path, own: InputFolder) -> bool:
        """Whether the folder has results under `prefix` already, or all its names are free."""
        names = {file: prefix / name for file, name in own.files.items()}
        return any(
            owner.place == self._origin_of(file).place
            for file, name in names.items()
            for owner in self._owners(file, name)
        ) or all(self._free_name(file, name) for file, name in names.items())

    def _free_name(self, file: Path, name: Path) -> Path | None:
        if not (rivals := self._rivals(file, name)):
            return name
        longer, place = name.with_name(name.name + name.suffix), self._origin_of(file).place
        are_beside = all(rival.place and dirname(rival.place) == dirname(place) for rival in rivals)
        is_usable = are_beside or self._owners(file, longer)
        return longer if is_usable and not self._rivals(file, longer) else None

    def _owners(self, file: Path, name: Path) -> list[Origin]:
        owners = map(self._owner, self._results_of(file, name))
        return [owner for owner in owners if owner is not None]

    def _rivals(self, file: Path, name: Path) -> list[Origin]:
        """The other inputs that have results under `name`. In one call, a copy is one too."""
        origin = self._origin_of(file)
        claims = (self._claimed.get(result, origin) for result in self._results_of(file, name))
        return [
            *(claim for claim in claims if claim.place != origin.place),
            *(owner for owner in self._owners(file, name) if not owner.is_same(origin)),
        ]

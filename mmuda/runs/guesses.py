"""Knowing a model's own guesses when they come back as labels."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmuda.datasets.pieces import Piece, whole_stem
from mmuda.files import SUGGESTED, cache_folder
from mmuda.io.list_files import read_list
from mmuda.utils.errors import UserError

_GUESSED = ".mmuda-guesses"  # Each line has a guess's digest, and the time before it was written.


class MaskDigest:
    """Of class ids, so it does not depend on the format that the mask has been through."""

    def __init__(self, *strips: np.ndarray) -> None:
        self._hash, self._width, self._extremes = hashlib.sha256(), 0, set[int]()
        for ids in strips:
            self.update(ids)

    def update(self, ids: np.ndarray) -> None:
        self._hash.update(np.ascontiguousarray(ids, np.uint8).data)
        self._width = ids.shape[1]
        self._extremes |= {int(ids.min()), int(ids.max())}

    @property
    def is_uniform(self) -> bool:
        return len(self._extremes) == 1

    @property
    def text(self) -> str:
        return _digest(self._hash.hexdigest(), self._width)

    def as_guess(self, image: Path) -> str:
        """Many images have one and the same uniform mask, so that goes with its image's name."""
        return _digest(self.text, whole_stem(image.stem)) if self.is_uniform else self.text


class GuessRecord:
    """Notes guesses in `folder` and in the user's cache, since an export may be saved anywhere.

    Make it before the guesses are written. `suggested` says that all of `folder` is mmuda's.
    """

    def __init__(self, folder: Path, suggested: bool = False) -> None:
        self._file = folder / (SUGGESTED if suggested else _GUESSED)
        self._file.touch()
        self._time = self._file.stat().st_mtime_ns  # by the clock that dates the guesses' files

    def add_mask(self, image: Path, ids: np.ndarray) -> None:
        self._add(MaskDigest(ids).as_guess(image))

    def passing(self, image: Path, strips: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The strips of a mask, which is noted before the last of them is handed on."""
        digest, previous = MaskDigest(), None
        for ids in strips:
            if previous is not None:
                yield previous
            digest.update(previous := ids)
        if previous is not None:
            self._add(digest.as_guess(image))
            yield previous

    def add_list(self, file: Path) -> None:
        with suppress(UserError):  # A file that is no list cannot come back as one.
            self._add(list_digest(file))

    def _add(self, digest: str) -> None:
        line = f"\n{digest} {self._time}"
        _append(self._file, line)
        with suppress(OSError):
            cache_folder().mkdir(parents=True, exist_ok=True)
            _append(cache_folder() / _GUESSED, line)


class Label(NamedTuple):
    """A mask or a list, with the digests that a guess like it would have."""

    file: Path
    digests: Sequence[str]
    is_uniform: bool = False


def untouched_among(labels: Sequence[Label]) -> list[bool]:
    """Whether each is a guess. A true label that a model has matched exactly is none.

    Such a label is known by being older than the guess. People also draw empty masks, so one that
    lies elsewhere than its guess counts only if other guesses came with it, or nothing else did.
    """
    nearby = _recorded({folder for label in labels for folder in label.file.parents[:4]})
    known = _recorded([cache_folder()])
    known |= {digest: min(time, known.get(digest, time)) for digest, time in nearby.items()}
    matches = [_is_newer(label, known) for label in labels]
    is_certain = any(
        not label.is_uniform or not nearby.keys().isdisjoint(label.digests)
        for label, match in zip(labels, matches, strict=True)
        if match
    )
    return matches if is_certain or all(matches) else [False] * len(labels)


def list_digest(file: Path) -> str:
    """Of a classifier's rows. One right guess is just like a true label, so only all count."""
    return _digest(sorted((entry.path.stem, entry.label) for entry in read_list(file)))


def mask_digest(piece: Piece, ids: np.ndarray) -> str:
    """As earlier releases noted a suggested mask, which may still be waiting to be corrected."""
    name = ascii((piece.file.stem, piece.page, piece.window, ids.shape))
    return hashlib.sha256(name.encode() + ids.astype(np.uint8).tobytes()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _is_newer(label: Label, guessed: dict[str, int]) -> bool:
    """Unpacking an archive sets a file's modification time back, but not its change time."""
    first = min(guessed.get(digest, math.inf) for digest in label.digests)
    if first == math.inf:
        return False
    status = label.file.stat()
    return max(status.st_mtime_ns, status.st_ctime_ns) >= first


def _recorded(folders: Iterable[Path]) -> dict[str, int]:
    """The time at which each guess was first made."""
    times: dict[str, int] = {}
    for file in (folder / name for folder in folders for name in (_GUESSED, SUGGESTED)):
        for line in file.read_text("ascii", "replace").splitlines() if file.is_file() else ():
            digest, _, text = line.partition(" ")
            time = int(text) if text.isdecimal() else 0
            times[digest] = min(time, times.get(digest, time))
    return times


def _append(file: Path, text: str) -> None:
    with file.open("a", encoding="ascii") as stream:
        stream.write(text)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]

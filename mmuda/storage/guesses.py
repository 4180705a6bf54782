"""Knowing a model's own guesses when they come back as labels."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from mmuda.datasets.pieces import Piece
from mmuda.files import cache_folder

RECORD = ".mmuda-suggested"  # It has the digest of each guess on a line.


def mask_digest(piece: Piece, ids: np.ndarray) -> str:
    """It does not depend on the format that the mask has been through."""
    name = ascii((piece.file.stem, piece.page, piece.window, ids.shape))
    return hashlib.sha256(name.encode() + ids.astype(np.uint8).tobytes()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:32]


def record_guesses(folder: Path, digests: Iterable[str]) -> None:
    """Also in the user's cache, since a labelling tool's export may be saved anywhere."""
    text = "".join(f"{digest}\n" for digest in digests)
    (folder / RECORD).write_text(text, "ascii")
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        with (cache_folder() / RECORD).open("a", encoding="ascii") as record:
            record.write(text)


def known_guesses(places: Iterable[Path]) -> set[str]:
    """Those recorded in the cache, or in or just above any of the places of labels."""
    folders = {cache_folder(), *(f for place in places for f in (place, *place.parents[:2]))}
    records = filter(Path.is_file, (folder / RECORD for folder in folders))
    return {digest for record in records for digest in record.read_text("ascii").split()}

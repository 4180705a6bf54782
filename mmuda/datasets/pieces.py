"""Names for the target's images, and for the pages and crops of them that people label."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from mmuda.io.listing import ENDINGS, images_in
from mmuda.io.raster import Window
from mmuda.utils.errors import UserError

_PIECE = re.compile(r"(.+?)(?:_page(\d+))?(?:_x(\d+)_y(\d+)_(\d+)x(\d+))?")


class Piece(NamedTuple):
    """`page` is None if the file has only one, and `window` is None for a whole page."""

    file: Path
    page: int | None = None
    window: Window | None = None

    def name(self, of_file: Path) -> Path:
        """Such as `scan_page3_x512_y0_256x256.png`. Labelling tools keep all these characters."""
        suffix = "" if self.page is None else f"_page{self.page + 1}"
        if self.window:
            top, left, height, width = self.window
            suffix += f"_x{left}_y{top}_{width}x{height}"
        return of_file.with_name(f"{of_file.stem}{suffix}.png") if suffix else of_file

    @classmethod
    def named(cls, stem: str, files: Mapping[Path, Path]) -> list[tuple[Path, Self]]:
        """The pieces, with their names, that a mask called `stem` could be of."""
        match = _PIECE.fullmatch(stem)
        if not (match and any(match.groups()[1:])):
            return []
        page, left, top, width, height = (part and int(part) for part in match.groups()[1:])
        window = None if left is None else (top, left, height, width)
        pieces = (
            (name, cls(file, page and page - 1, window))  # type: ignore[arg-type]
            for name, file in files.items()
            if name.stem == match[1]
        )
        return [(piece.name(name), piece) for name, piece in pieces]


def pieces_named(stems: Iterable[str], files: Mapping[Path, Path]) -> dict[Path, Piece]:
    """The pieces that masks with these stems could be of, by their names."""
    pieces: dict[Path, Piece] = {}
    for stem in sorted(stems):
        for name, piece in Piece.named(stem, files):
            if (other := pieces.setdefault(name, piece)).file != piece.file:
                raise UserError(
                    f"The mask {name} could be of {other.file} or of {piece.file}, whose names "
                    "differ only after the last dot. Move one of the two, and its masks, to a "
                    "folder of its own."
                )
    return pieces


def whole_stem(stem: str) -> str:
    """Without the page and the crop that `Piece.name` adds."""
    match = _PIECE.fullmatch(stem)
    return match[1] if match else stem


def named_files(folders: Sequence[Path]) -> dict[Path, Path]:
    """The folders' files by their relative paths. Any that recur are put under `target1`, …."""
    found = [images_in(folder, ENDINGS) for folder in folders]
    counts = Counter(stem for own in found for stem in {file.with_suffix("") for file in own})
    return {
        Path(f"target{number}" * (counts[file.with_suffix("")] > 1), file): folder / file
        for number, (folder, own) in enumerate(zip(folders, found, strict=True), 1)
        for file in own
    }

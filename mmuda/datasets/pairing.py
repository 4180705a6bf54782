"""Finding each image's mask by its name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mmuda.errors import some
from mmuda.files import IMAGE_ENDINGS

# JPEG is listed so that such a mask is refused by name, not reported as missing.
MASK_ENDINGS = (".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".jpg", ".jpeg")

_EXTENSIONS = "|".join(ending[1:] for ending in IMAGE_ENDINGS)
_OF_MASKS = "masks?|labels?|gt|seg|segmentation|annotations?|l|gtfine_label(?:train)?ids"
_OF_IMAGES = "image|img|rgb|sat|leftimg8bit|pred|prediction"


@dataclass(frozen=True)
class Pairing:
    masks: dict[Path, Path]  # by image
    unmasked: list[Path]
    spare: list[Path]  # masks of no image
    conflicts: list[str]


def is_named_as_mask(file: Path) -> bool:
    return bool(re.search(f"[ ._-](?:{_OF_MASKS})$", file.stem, re.IGNORECASE))


def pair_up(images: Iterable[Path], masks: Iterable[Path]) -> Pairing:
    """By relative path, whatever the extensions; failing that, without suffixes such as `_mask`."""
    images, masks = list(images), list(masks)
    paired, conflicts = {}, []
    for key in (_stem, _bare_stem):
        groups: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for side, files in enumerate((images, masks)):
            for file in files:
                groups[key(file)][side].append(file)
        settled = [(own, theirs) for own, theirs in groups.values() if own and theirs]
        for own, theirs in settled:
            if len(own) == len(theirs) == 1:
                paired[own[0]] = theirs[0]
            else:
                conflicts.append(
                    f"{some(own)} cannot be paired with {some(theirs)}. Keep one each."
                )
        images, masks = (
            [file for group in groups.values() if not all(group) for file in group[side]]
            for side in (0, 1)
        )
    return Pairing(dict(sorted(paired.items())), images, masks, conflicts)


def _stem(file: Path) -> str:
    return unicodedata.normalize("NFC", file.with_suffix("").as_posix())  # macOS splits accents


def _bare_stem(file: Path) -> str:
    suffixes = rf"(?:\.(?:{_EXTENSIONS}))?(?:[ ._-](?:{_OF_MASKS}|{_OF_IMAGES}))?$"
    return re.sub(suffixes, "", _stem(file).casefold(), count=1)

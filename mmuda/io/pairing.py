"""Finding each image's mask by its name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mmuda.files import ALL_IMAGE_ENDINGS, VOLUME_ENDINGS, without_ending
from mmuda.io.dicom import is_named_as_dicom
from mmuda.utils.errors import UserError, some

# JPEG is listed so that such a mask is refused by name, not reported as missing.
MASK_ENDINGS = (*ALL_IMAGE_ENDINGS, *VOLUME_ENDINGS)

_EXTENSIONS = "|".join(ending[1:] for ending in ALL_IMAGE_ENDINGS)
_OF_MASKS = "masks?|labels?|gt|seg|segmentation|annotations?|l|gtfine_label(?:train)?ids"
_OF_IMAGES = "image|img|rgb|sat|leftimg8bit|pred|prediction"
_MASK_PREFIX = r"(?:masks?|labels?|gt|seg)[ ._-]"

_Key = Callable[[Path], str]


@dataclass(frozen=True)
class Pairing:
    masks: dict[Path, Path]  # by image
    unmasked: list[Path]
    spare: list[Path]  # masks of no image
    conflicts: list[str]


def is_named_as_mask(file: Path, pattern: str | None = None) -> bool:
    if pattern:
        return _id_in(file, pattern) is not None
    stem = without_ending(file).name
    return bool(re.search(rf"[ ._-](?:{_OF_MASKS})(?:\.ome)?$", stem, re.IGNORECASE))


def masks_among(files: Sequence[Path], pattern: str | None = None) -> set[Path]:
    """The files that are named as the mask of another file in the same folder."""
    named = {f for f in files if is_named_as_mask(f, pattern) or re.match(_MASK_PREFIX, f.name)}
    return set(pair_up([f for f in files if f not in named], named, pattern).masks.values())


def pair_up(images: Iterable[Path], masks: Iterable[Path], pattern: str | None = None) -> Pairing:
    """By relative path, whatever the extensions; failing that, without affixes such as `_mask`.

    Args:
        pattern: the masks' names, with `{id}` for the image's name or a part of it.
    """
    images, masks = list(images), list(masks)
    passes: list[tuple[_Key, _Key]] = [(key, key) for key in (_stem, _bare_stem, _unprefixed)]
    passes.append((lambda image: _stem(image).removesuffix("_0000"), _stem))  # nnU-Net's names
    if depth := max((len(i.parts) for i in images if is_named_as_dicom(i)), default=0):
        passes += [(partial(_folder_of_series, n), _bare_stem) for n in range(depth - 1, 0, -1)]
    if pattern:
        ids = {mask: found for mask in masks if (found := _id_in(mask, pattern)) is not None}
        masks, known = list(ids), set(ids.values())
        passes = [(_stem, ids.__getitem__), (lambda i: _id_among(i, known), ids.__getitem__)]
    paired, conflicts = {}, []
    for keys in passes:
        groups: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for side, files in enumerate((images, masks)):
            for file in files:
                groups[keys[side](file)][side].append(file)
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


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)  # macOS splits accents


def _stem(file: Path) -> str:
    is_all_name = file.suffix[1:].isdecimal()  # as in a DICOM file that is named by its UID
    return _composed((file if is_all_name else without_ending(file)).as_posix())


def _folder_of_series(depth: int, image: Path) -> str:
    """The mask of a DICOM series is named as its folder, or as one above that."""
    parts = image.parts[:depth] if is_named_as_dicom(image) else image.parts
    return _composed("/".join(parts)).casefold()


def _bare_stem(file: Path) -> str:
    ome = r"(?:\.ome)?"  # `.ome.tif` is one extension.
    suffixes = rf"{ome}(?:\.(?:{_EXTENSIONS}))?(?:[ ._-](?:{_OF_MASKS}|{_OF_IMAGES}))?{ome}$"
    return re.sub(suffixes, "", _stem(file).casefold(), count=1)


def _unprefixed(file: Path) -> str:
    return re.sub(rf"(^|/)(?:{_MASK_PREFIX}|(?:image|img)[ ._-])(?=[^/]+$)", r"\1", _stem(file))


def _id_in(mask: Path, pattern: str) -> str | None:
    """The mask's folder, followed by what stands for `{id}` in its name."""
    before, marker, after = _composed(pattern).replace("\\", "/").partition("{id}")
    if not marker or "{id}" in after:
        raise UserError(
            f"--mask-pattern needs {{id}} once, as in '{{id}}_manual1.gif', not {pattern!r}."
        )
    form = f"(.*/)?{re.escape(before)}([^/]+){re.escape(after)}"
    match = re.fullmatch(form, _composed(mask.as_posix()), re.IGNORECASE)
    return match and (match[1] or "") + match[2]


def _id_among(image: Path, ids: set[str]) -> str:
    """The longest run of whole words in the image's name that is a mask's id, such as a number."""
    folder, slash, name = _stem(image).rpartition("/")
    words = list(re.finditer(r"\d+|[^\W\d_]+", name))
    runs = [name[first.start() : last.end()] for n, first in enumerate(words) for last in words[n:]]
    found = [run for run in runs if folder + slash + run in ids]
    return folder + slash + max(found, key=len, default=name)

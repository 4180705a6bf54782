"""What the readers of labelling tools' files share."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Protocol

import numpy as np

from mmuda.files import StrPath
from mmuda.io.class_rows import NO_CLASS
from mmuda.io.masks import IGNORE
from mmuda.io.names import is_background, label_key, match_names
from mmuda.utils.errors import UserError, some


class MaskReader(Protocol):
    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        """H×W class ids, with IGNORE where there is no label."""


def new_layers(size: Sequence[int]) -> defaultdict[int, np.ndarray]:
    """For a reader's `layers`, in which each class's shapes are painted with numbers from 1."""
    return defaultdict(lambda: np.zeros(size, np.int32))


def named_background(classes: Sequence[str]) -> int | None:
    return next((index for index, name in enumerate(classes) if is_background(name)), None)


def background_id(classes: Sequence[str], labels: Iterable[str]) -> int:
    """The class of pixels in no shape: `background`, or else the first class if it is no label."""
    if (named := named_background(classes)) is not None:
        return named
    return IGNORE if label_key(classes[0]) in map(label_key, labels) else 0


def class_ids(labels: Iterable[str], classes: Sequence[str], origin: StrPath) -> dict[str, int]:
    """Each label's class, by name. A tool's own `background` need not be among the classes."""
    labels = set(labels)
    ids = match_names(labels, classes) | {NO_CLASS: IGNORE}
    for name in labels:
        if ids[name] is None and is_background(name):
            ids[name] = background_id(classes, labels)
    if unknown := sorted(name for name, index in ids.items() if index is None):
        raise UserError(
            f"{origin} has the label {some(unknown)}, which is none of the classes "
            f"{some(classes, 12)}. Rename it, or call it {NO_CLASS} to leave its pixels out."
        )
    return {name: index for name, index in ids.items() if index is not None}


def images_named(names: Sequence[str], images: Sequence[Path]) -> list[Path | None]:
    """The image that each name means: by its relative path, or by a file name that is unique."""
    own = {as_path(image.as_posix()): image for image in images}
    theirs = [as_path(name) for name in names]
    counts = [Counter(path.name for path in side) for side in (own, theirs)]
    by_name = {p.name: image for p, image in own.items() if all(c[p.name] == 1 for c in counts)}
    return [own.get(path) or by_name.get(path.name) for path in theirs]


def as_path(name: str) -> PurePosixPath:
    """Without the extension, which a prediction does not share with its image."""
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/")).with_suffix("")


@contextmanager
def explaining_format(path: StrPath, kind: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, OSError, OverflowError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is no usable {kind} ({type(error).__name__}: {error}). Save it again."
        ) from error

"""Masks that have a folder for each class, with a file of its shapes for each image."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mmuda.files import StrPath
from mmuda.io.masks import IGNORE, MaskFormat
from mmuda.io.names import match_names
from mmuda.utils.errors import UserError


@dataclass(frozen=True)
class LayeredMask:
    """Where shapes of two classes overlap, the smaller is on top.

    Attributes:
        layers: each class's id, its file, and when that last changed, which caches go by.
    """

    layers: Sequence[tuple[int, Path, int]]
    form: MaskFormat
    background: int

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        layers = [(index, file, self.form.read(file, page)) for index, file, _ in self.layers]
        _, first, shapes = layers[0]
        ids = np.full(shapes.shape, self.background, np.uint8)
        smallest = np.full(shapes.shape, shapes.size + 1)
        for index, file, shapes in layers:
            if shapes.shape != ids.shape:
                raise UserError(f"{file} and {first} differ in size. Use files of one size.")
            _, parts = cv2.connectedComponents((shapes == 1).astype(np.uint8))
            areas = np.bincount(parts.ravel())[parts]
            on_top = (parts > 0) & (areas < smallest)
            ids[on_top], smallest[on_top] = index, areas[on_top]
            ids[(shapes == IGNORE) & (smallest > shapes.size)] = IGNORE
        return ids


def class_folders(masks: Path, classes: Sequence[str]) -> dict[Path, int | None]:
    """Each sub-folder's class. It is empty unless one of them is named as a class."""
    folders = sorted(f for f in masks.iterdir() if f.is_dir() and not f.name.startswith("."))
    ids = match_names([folder.name for folder in folders], classes)
    is_by_class = any(index is not None for index in ids.values())
    return {folder: ids[folder.name] for folder in folders if is_by_class}

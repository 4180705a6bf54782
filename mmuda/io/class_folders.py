"""Masks that have a folder for each class, with a file of its shapes for each image."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mmuda.files import StrPath
from mmuda.io.masks import IGNORE, MaskFormat
from mmuda.io.names import match_names
from mmuda.io.placed_masks import needs_placing
from mmuda.io.raster import Raster
from mmuda.io.rasters import open_raster
from mmuda.utils.errors import UserError


@dataclass(frozen=True)
class LayeredMask:
    """Where shapes of two classes overlap, the smaller is on top.

    Attributes:
        files: each class's id, its file, and when that last changed, which caches go by.
    """

    files: Sequence[tuple[int, Path, int]]
    form: MaskFormat
    background: int

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        layers = [(index, file, self.form.read(file, page)) for index, file, _ in self.files]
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

    def layers(self, path: StrPath) -> dict[int, np.ndarray]:
        return {i: (self.form.read(file) == 1).view(np.uint8) for i, file, _ in self.files}

    def misfit(self, image: Raster) -> str | None:
        """The problem, if a file is a stack, or a volume that would have to be placed."""
        for _, file, _ in self.files:
            own = open_raster(file, "mask")
            if own.pages > 1 or (own.grid and needs_placing(image, own)):
                return (
                    f"{file} is in a class's folder, which takes only 2D masks that lie exactly "
                    "over their images. Join the classes in one mask, with a value for each."
                )
        return None


def folder_names(classes: Sequence[str]) -> list[str]:
    """The classes' names, as far as every file system can hold them and tell them apart."""
    names = [re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$', "_", name) for name in classes]
    counts = Counter(name.casefold() for name in names)
    return [own if counts[own.casefold()] == 1 else f"{own}-{i}" for i, own in enumerate(names)]


def class_folders(masks: Path, classes: Sequence[str]) -> dict[Path, int | None]:
    """Each sub-folder's class. It is empty unless one of them is named as a class."""
    folders = sorted(f for f in masks.iterdir() if f.is_dir() and not f.name.startswith("."))
    ids = match_names([folder.name for folder in folders], classes)
    ids |= {name: index for index, name in enumerate(folder_names(classes)) if name in ids}
    is_by_class = any(index is not None for index in ids.values())
    return {folder: ids[folder.name] for folder in folders if is_by_class}

"""Scoring predicted masks that have a folder for each class, on all the pixels of each."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mmuda.evaluation.confusion import layer_counts, require_same_size
from mmuda.files import list_files
from mmuda.io.class_folders import class_folders
from mmuda.io.mask_sets import Mask
from mmuda.io.masks import IGNORE, read_values
from mmuda.io.pairing import MASK_ENDINGS
from mmuda.io.shapes import read_shapes
from mmuda.utils.errors import UserError


def predicted_layers(folder: Path, classes: Sequence[str]) -> dict[int, Path]:
    """Each class's folder, if `folder` is as `predict` writes it for classes that overlap."""
    found = class_folders(folder, classes)
    layers = {index: own for own, index in found.items() if index is not None}
    listings = [set(list_files(own, MASK_ENDINGS)) for own in layers.values()]
    has_others = sum(map(len, listings)) < len(list_files(folder, MASK_ENDINGS))
    if len(layers) < 2 or has_others or not set.intersection(*listings):
        return {}
    for own, listing in zip(layers.values(), listings, strict=True):
        if lacking := set.union(*listings) - listing:
            raise UserError(f"{own} lacks {min(lacking)}, which another class's folder has.")
    return layers


def counts_of_layers(files: Mapping[int, Path], mask: Mask, page: int, classes: int) -> np.ndarray:
    """What `layer_counts` gives. A class with no file is predicted wherever no other is."""
    true = read_shapes(mask.format, mask.path, page)
    if not true.are_drawn:
        raise UserError(
            f"The predictions have a mask for each class, but {mask.path} has one class for each "
            "pixel, and so lacks those that it covers. Give the labels as shapes, or with a "
            "folder for each class."
        )
    predicted = np.zeros((classes, *true.ids.shape), bool)
    planes = {index: read_values(file, page) for index, file in files.items()}
    for index, values in planes.items():
        require_same_size(values, true.ids, f"{files[index]} against {mask.path}")
    is_gap = np.all([values == IGNORE for values in planes.values()], 0)  # The image had no data.
    for index, values in planes.items():
        if not np.isin(values[~is_gap], (0, 1)).all():
            raise UserError(f"{files[index]} must hold 1 on its class's pixels, and 0 elsewhere.")
        predicted[index] = values == 1
    predicted[[index for index in range(classes) if index not in files][:1]] = ~predicted.any(0)
    counted = (true.ids != IGNORE) & ~is_gap
    return layer_counts(predicted[:, counted], true.layers(classes)[:, counted])

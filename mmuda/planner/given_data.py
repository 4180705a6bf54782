"""What the lists, arrays and data sets that `adapt` is given hold, and their mistakes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset

from mmuda.io import in_memory
from mmuda.io.arrays import ARRAY_ENDINGS
from mmuda.io.listing import ENDINGS, images_in
from mmuda.io.pairing import pair_up
from mmuda.planner.stored_files import (
    STORED_MASK_ENDINGS,
    ending_of,
    is_path,
    order_of,
    short_names,
)
from mmuda.runs.places import as_paths
from mmuda.utils.errors import UserError, some


def names_places(given: Any, are_labels: bool = False) -> bool:
    """Whether these are folders and list files, which need no storing."""
    if given is None or is_path(given):
        return True
    if are_labels or not isinstance(given, list | tuple | set) or not all(map(is_path, given)):
        return False
    return not any(
        ending_of(p, (*ENDINGS, *ARRAY_ENDINGS)) and not p.is_dir() for p in as_paths([*given])
    )


def _items(data: Any, option: str) -> Iterable[Any]:
    if isinstance(data, DataLoader):
        raise UserError(f"`{option}` is a DataLoader, which gives batches. Give its `.dataset`.")
    if isinstance(data, Dataset) and not isinstance(data, IterableDataset):
        if not hasattr(data, "__len__"):
            raise UserError(f"The data set in `{option}` has no length. Give it a `__len__`.")
        return (data[index] for index in range(len(data)))
    if isinstance(data, Mapping | set) or not np.iterable(data):
        raise UserError(
            f"`{option}` is of the type {type(data).__name__}. Give a folder, a list, an array or "
            "a data set."
        )
    return data


def given_images(data: Any, role: str) -> Iterable[Any]:
    is_pair = isinstance(data, tuple) and len(data) == 2
    if is_pair and isinstance(data[0], in_memory.InMemory | list):
        raise UserError(
            f"`{role}` could be two images, or images and their labels. Give a list of images, or "
            "`list(zip(images, labels))`."
        )
    is_stack = isinstance(data, np.ndarray | torch.Tensor) and data.ndim == 3
    if is_stack and min(data.shape[::2]) <= in_memory.USUAL_BANDS:
        raise UserError(
            f"`{role}` has the shape {tuple(data.shape)}, which could be one image or several grey "
            "ones. Give a list of images."
        )
    return _items(data, role)


def with_images(data: Any, option: str, folder: Path) -> Iterator[tuple[Any, Path, Any]]:
    """Each label that is not None, after its key and its image's path in `folder`."""
    order = order_of([folder])
    role = option.partition("_")[0]
    if isinstance(data, Mapping):
        known: dict[Any, Path] = dict(enumerate(order or ()))
        for image in images_in(folder):
            known |= {image: image, (folder / image).resolve(): image}
        for key, label in data.items():
            keys = [Path(key), *as_paths(key)] if is_path(key) else [key]
            if not (found := [known[own] for own in keys if own in known]):
                raise UserError(
                    f"`{option}` has the key {key!r}, which is no image of `{role}`. Give the "
                    f"image's path in {folder}{', or its position' if order else ''}."
                )
            if label is not None:
                yield key, found[0], label
        return
    if order is None:
        raise UserError(
            f"`{role}` is a folder, whose images have no order. Give `{option}` as a dict by the "
            f"images' names, or `{role}` as a list."
        )
    count = 0
    for count, label in enumerate(_items(data, option), 1):
        if count <= len(order) and label is not None:
            yield count - 1, order[count - 1], label
    if count != len(order):
        raise UserError(
            f"`{role}` has {len(order)} images, and `{option}` has {count} items. Give one for "
            f"each, in the same order{', with None for an unlabelled image' * (role == 'target')}."
        )


def is_mask(label: Any) -> bool:
    if is_path(label):
        return bool(ending_of(Path(label), STORED_MASK_ENDINGS))
    return isinstance(label, in_memory.InMemory) and getattr(label, "ndim", 2) > 1


def require_one_label_each(role: str, images: int, masks: int, labels: int, apart: bool) -> None:
    """`apart` says whether masks are given in an argument of their own."""
    if not images:
        raise UserError(f"`{role}` is empty. Give it images.")
    if apart and (masks or labels):
        raise UserError(f"`{role}` has labels of its own. Give images alone, or no `{role}_masks`.")
    if role != "target" and not apart and images not in (masks, labels):
        raise UserError(
            f"Of the {images} images in `{role}`, {masks} have a mask and {labels} a class. Give "
            f"(image, mask) pairs, (image, class) pairs, or images and `{role}_masks`."
        )


def require_same_order(masks: Mapping[Path, Path], option: str) -> None:
    """Two lists from `glob` seldom have one order."""
    names = dict(zip(short_names([*masks.values()]), masks, strict=True)) if masks else {}
    for image, mask in pair_up(masks, names).masks.items():
        if names[mask] != image:
            raise UserError(
                f"`{option}` has {mask} in the place of the mask of {names[mask]}, but it is named "
                f"as that of {image}. Sort both lists alike."
            )


def classes_of(data: Any) -> list[str]:
    """The names that torchvision's data sets give their labels."""
    if isinstance(data, Subset):
        return classes_of(data.dataset)
    names = None if getattr(data, "target_transform", None) else getattr(data, "classes", None)
    return names if isinstance(names, list) and all(isinstance(n, str) for n in names) else []


def class_name(label: Any, classes: Sequence[str], name: str) -> str:
    is_array = isinstance(label, np.ndarray | np.generic | torch.Tensor)
    if is_array and len(label.reshape(-1)) == 1:
        label = label.item()
    if isinstance(label, str) and label.strip():
        return label.strip()
    if not (isinstance(label, Integral) or (isinstance(label, float) and label.is_integer())):
        raise UserError(
            f"{name} is neither a class's name nor its id. Give one of those; of a one-hot label, "
            "give its argmax."
        )
    if (index := int(label)) < 0 or 0 < len(classes) <= index:
        known = f" for {some(classes)}" if classes else ""
        raise UserError(f"{name} is {index}, which is no class. Count from 0{known}.")
    return classes[index] if classes else str(index)

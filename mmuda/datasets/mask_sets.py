"""A user's masks, in a folder or a COCO file, paired with the files that they belong to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmuda.datasets.classes_file import ClassList, read_classes
from mmuda.datasets.coco import CocoFile, CocoMask
from mmuda.datasets.masks import IGNORE, MaskFormat, read_values
from mmuda.datasets.pairing import MASK_ENDINGS, is_named_as_mask, pair_up
from mmuda.errors import UserError, some
from mmuda.files import IMAGE_ENDINGS, list_files


class Mask(NamedTuple):
    path: Path
    format: MaskFormat | CocoMask

    def read(self) -> np.ndarray:
        return self.format.read(self.path)


@dataclass(frozen=True)
class MaskSet:
    masks: dict[Path, Mask]  # by the image's relative path
    unmasked: list[Path]
    spare: list[Path]  # masks of no image
    conflicts: list[str]


def class_list(classes: Path | None, masks: Path, ignore: Sequence[int] = ()) -> ClassList:
    """A COCO file can stand in for the classes file."""
    if outside := [value for value in ignore if not 0 <= value < 2**16]:
        raise UserError(f"--ignore takes mask values from 0 to 65535, not {some(outside)}.")
    return read_classes(classes) if classes else ClassList(CocoFile(masks, None, ignore).classes)


def images_beside(folder: Path, masks: Path | None) -> list[Path]:
    """The folder's images, without any masks that lie among them."""
    images = list_files(folder, IMAGE_ENDINGS)
    if masks == folder:
        return [image for image in images if not is_named_as_mask(image)]
    if masks and masks.is_relative_to(folder):
        return [image for image in images if not (folder / image).is_relative_to(masks)]
    return images


def find_masks(
    folder: Path, images: Sequence[Path], masks: Path, classes: ClassList, ignore: Sequence[int]
) -> MaskSet:
    """`images` are relative to `folder`; `masks` is a folder or a COCO file."""
    if masks.is_file():
        found, spare = CocoFile(masks, classes.names, ignore).masks_of(images)
        paired = {image: Mask(masks, found[image]) for image in images if image in found}
        return MaskSet(paired, [image for image in images if image not in found], spare, [])
    taken = {folder / image for image in images}
    pairing = pair_up(
        images, (f for f in list_files(masks, MASK_ENDINGS) if masks / f not in taken)
    )
    paths = {image: masks / file for image, file in pairing.masks.items()}
    mask_format = with_binary_values(classes, paths.values(), ignore).mask_format(ignore)
    paired = {image: Mask(path, mask_format) for image, path in paths.items()}
    return MaskSet(paired, pairing.unmasked, pairing.spare, pairing.conflicts)


def with_binary_values(
    classes: ClassList, masks: Iterable[Path], ignore: Sequence[int]
) -> ClassList:
    """Where 255 is the masks' only foreground, it is the second class and not "ignore"."""
    if classes.values or classes.colours or IGNORE in ignore:
        return classes
    with_255 = with_ids = None
    for path in masks:
        try:
            values = read_values(path)
        except UserError:
            continue  # it is reported where it is read
        has_255, has_ids = IGNORE in values, not np.isin(values, (0, IGNORE, *ignore)).all()
        if has_ids and len(classes.names) > 2:
            return classes
        has_ids = 1 in values
        if has_ids and has_255:
            return classes
        with_255, with_ids = path if has_255 else with_255, path if has_ids else with_ids
    if not with_255:
        return classes
    cure = "Write each class's value after its name, or pass --ignore 255."
    if len(classes.names) > 2:
        raise UserError(
            f"Masks such as {with_255} hold only 0 and 255, but there are {len(classes.names)} "
            f"classes. {cure}"
        )
    if with_ids:
        raise UserError(
            f"{with_255} holds 0 and 255, and {with_ids} 0 and 1. Save all masks alike; if 255 "
            "means unlabelled, pass --ignore 255."
        )
    return replace(classes, values=[0, IGNORE])

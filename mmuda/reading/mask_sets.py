"""A user's masks, in a folder or a COCO file, paired with the files that they belong to."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmuda.errors import UserError
from mmuda.files import IMAGE_ENDINGS, list_files
from mmuda.reading.classes_file import ClassList, is_coco, read_classes
from mmuda.reading.coco import CocoFile, CocoMask
from mmuda.reading.masks import IGNORE, MaskFormat, read_values
from mmuda.reading.pairing import MASK_ENDINGS, is_named_as_mask, masks_among, pair_up
from mmuda.reading.raster import Raster
from mmuda.reading.rasters import open_raster

_JPEG = (".jpg", ".jpeg")
_ZERO_AND_255 = MaskFormat({0: 0, IGNORE: 1})


class Mask(NamedTuple):
    path: Path
    format: MaskFormat | CocoMask

    def read(self, page: int = 0) -> np.ndarray:
        return self.format.read(self.path, page)

    def other_page_count(self, image: Raster) -> str | None:
        """The problem, if this mask and its image differ in their number of pages."""
        pages = 1 if isinstance(self.format, CocoMask) else open_raster(self.path, "mask").pages
        if pages == image.pages:
            return None
        return (
            f"{image.path} has {image.pages} pages, and its mask {self.path} has {pages}. Give a "
            "stack a mask for each page. If the pages are bands, save them as samples or channels."
        )


@dataclass(frozen=True)
class MaskSet:
    masks: dict[Path, Mask]  # by the image's relative path
    unmasked: list[Path]
    spare: list[Path]  # masks of no image
    conflicts: list[str]
    notes: list[str] = field(default_factory=list)  # what `check` warns of


def cure_for_unmasked(place: Path, found: MaskSet) -> str:
    """What to do about images with no mask, going by the files that are in `place` instead."""
    to_coco = "and give that COCO file as the masks."
    if any((place / image).with_suffix(".json").is_file() for image in found.unmasked):
        return (
            "The folder has a JSON file for each image, as LabelMe writes. Convert them with "
            f"LabelMe's labelme2coco.py, {to_coco}"
        )
    if any(re.match(r"task-\d+-annotation-", mask.name) for mask in found.spare):
        return (
            "The folder has Label Studio's file for each label, which does not name its image. "
            f'Export again as "Brush labels to COCO", {to_coco}'
        )
    cure = "Add one of the same relative path and name, or remove the image."
    if found.spare and place.is_dir():
        cure += f" For names such as {found.spare[0].name}, give --mask-pattern."
    return cure


def class_list(classes: Path | None, masks: Path, ignore: Sequence[int] = ()) -> ClassList:
    """A COCO file can stand in for the classes file."""
    if classes and not is_coco(classes):
        return read_classes(classes)
    return ClassList(CocoFile(classes or masks, None, ignore).classes)


def images_beside(
    folder: Path,
    masks: Path | None,
    endings: tuple[str, ...] = IMAGE_ENDINGS,
    pattern: str | None = None,
) -> list[Path]:
    """The folder's images, without any of `masks` that lie among them."""
    images = list_files(folder, endings)
    if masks == folder:
        photos = {image.with_suffix("") for image in images if image.suffix.lower() in _JPEG}
        others = {
            i for i in images if i.with_suffix("") in photos and i.suffix.lower() not in _JPEG
        }
        others |= masks_among(images, pattern)
        return [i for i in images if not (i in others or is_named_as_mask(i, pattern))]
    if masks and masks.is_relative_to(folder):
        return [image for image in images if not (folder / image).is_relative_to(masks)]
    return images


def find_masks(
    folder: Path,
    images: Sequence[Path],
    masks: Path,
    classes: ClassList,
    ignore: Sequence[int],
    pattern: str | None = None,
    threshold: float | None = None,
) -> MaskSet:
    """`images` are relative to `folder`; `masks` is a folder or a COCO file."""
    if masks.is_file():
        coco = CocoFile(masks, classes.names, ignore)
        found, spare = coco.masks_of(images, folder)
        paired = {image: Mask(masks, found[image]) for image in images if image in found}
        unmasked = [image for image in images if image not in found]
        return MaskSet(paired, unmasked, spare, [], coco.notes)
    taken = {folder / image for image in images}
    files = [file for file in list_files(masks, MASK_ENDINGS) if masks / file not in taken]
    pairing = pair_up(images, files, pattern)
    paths = {image: masks / file for image, file in pairing.masks.items()}
    if threshold is None:
        mask_format = with_binary_values(classes, paths.values(), ignore).mask_format(ignore)
    elif len(classes.names) == 2:
        mask_format = MaskFormat(dict.fromkeys(ignore, IGNORE), threshold=threshold)
    else:
        raise UserError(f"--mask-threshold is for two classes, and there are {len(classes.names)}.")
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
            raster = open_raster(path, "mask")
            pages = (read_values(path, page, _ZERO_AND_255) for page in range(raster.pages))
            values = {value for page in pages for value in _distinct(page)} - {raster.nodata}
        except UserError:
            continue  # it is reported where it is read
        has_255, has_ids = IGNORE in values, bool(values - {0, IGNORE, *ignore})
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


def _distinct(mask: np.ndarray) -> list[float]:
    """Only the first pixel of each run is sorted, which is far quicker."""
    flat = mask.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])).tolist()

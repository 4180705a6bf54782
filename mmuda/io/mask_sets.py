"""A user's masks, as images or as a labelling tool's files, paired with their images."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from mmuda.files import IMAGE_ENDINGS, list_files, list_images, read_text
from mmuda.io import cvat, label_studio
from mmuda.io.classes_file import ClassList, is_coco, read_classes
from mmuda.io.coco import CocoFile, with_background
from mmuda.io.coco_shapes import CocoMask
from mmuda.io.drawn import MaskReader
from mmuda.io.labelme import labelled_image, labelme_reader
from mmuda.io.masks import IGNORE, MaskFormat, read_values
from mmuda.io.pairing import MASK_ENDINGS, Pairing, is_named_as_mask, masks_among, pair_up
from mmuda.io.pictures import open_upright
from mmuda.io.raster import Raster
from mmuda.io.rasters import open_raster
from mmuda.io.yolo import YoloMask, names_in, yolo_numbers
from mmuda.utils.errors import UserError

SizeOf = Callable[[Path], tuple[int, int]]

_YAML = (".yaml", ".yml")
_JPEG = (".jpg", ".jpeg")
_ZERO_AND_255 = MaskFormat({0: 0, IGNORE: 1})


class Mask(NamedTuple):
    path: Path
    format: MaskReader

    def read(self, page: int = 0) -> np.ndarray:
        return self.format.read(self.path, page)

    def other_page_count(self, image: Raster) -> str | None:
        """The problem, if this mask and its image differ in their number of pages."""
        pages = open_raster(self.path, "mask").pages if isinstance(self.format, MaskFormat) else 1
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

    @classmethod
    def of(cls, folder: Path, pairing: Pairing, reader: Callable[[Path], MaskReader]) -> Self:
        """`reader` gives each image's, and the pairing's masks are in `folder`."""
        masks = {image: Mask(folder / file, reader(image)) for image, file in pairing.masks.items()}
        return cls(masks, pairing.unmasked, pairing.spare, pairing.conflicts)


def cure_for_unmasked(place: Path, found: MaskSet) -> str:
    """What to do about images with no mask, going by the files that are in `place` instead."""
    if any(re.match(r"task-\d+-annotation-", mask.name) for mask in found.spare):
        return (
            "The folder has Label Studio's file for each label, which does not name its image. "
            'Export again as "JSON", and give that file as the masks.'
        )
    if any(isinstance(mask.format, YoloMask) for mask in found.masks.values()):
        return "If it shows only background, add an empty .txt file."
    cure = "Add one of the same relative path and name, or remove the image."
    if found.spare and place.is_dir():
        cure += f" For names such as {found.spare[0].name}, give --mask-pattern."
    return cure


def class_list(classes: Path | None, masks: Path, ignore: Sequence[int] = ()) -> ClassList:
    """A COCO file can stand in for the classes file. YOLO's `data.yaml` lists no background."""
    if classes and not is_coco(classes):
        if classes.suffix.lower() in _YAML and masks.is_dir() and _holds_yolo_labels(masks):
            return ClassList(with_background(list(names_in(classes).values())))
        return read_classes(classes)
    if label_studio.is_label_studio(classes or masks):
        raise UserError(f"{classes or masks} does not list its classes. Give --classes too.")
    return ClassList(CocoFile(classes or masks, None, ignore).classes)


def classes_of_run(file: Path, names: Sequence[str]) -> ClassList:
    """A run's classes, with the values or colours that the file they came from gives them."""
    is_yolo = file.suffix.lower() in _YAML and len(names_in(file)) == len(names) - 1
    return ClassList(list(names)) if is_yolo or is_coco(file) else read_classes(file)


def images_beside(
    folder: Path,
    masks: Path | None,
    endings: tuple[str, ...] = IMAGE_ENDINGS,
    pattern: str | None = None,
) -> list[Path]:
    """The folder's images, without any of `masks` that lie among them."""
    images = list_images(folder, endings)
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
    size_of: SizeOf | None = None,
    image_files: Iterable[Path] = (),
) -> MaskSet:
    """`images` are relative to `folder`; `masks` is a folder, or a file of COCO or Label Studio.

    Args:
        size_of: gives an image's height and width, if its file does not.
        image_files: where the images are, if not in `folder`.
    """
    size_of = size_of or (lambda image: open_raster(folder / image).size)
    if masks.is_file():
        return _in_file(folder, images, masks, classes.names, ignore, size_of)
    if export := _cvat_export(masks, classes):
        painted, form = export / cvat.MASKS, cvat.cvat_format(export, classes.names)
        pairing = pair_up(images, list_files(painted, MASK_ENDINGS), pattern)
        return MaskSet.of(painted, pairing, lambda _: form)
    # LabelMe saves its files beside the images, which may be copies and are no masks.
    drawn_on = {f: i for f in list_files(masks, (".json",)) if (i := labelled_image(masks / f))}
    taken = {folder / image for image in images} | {*image_files, *drawn_on.values()}
    files = [file for file in list_files(masks, MASK_ENDINGS) if masks / file not in taken]
    pairing = pair_up(images, files, pattern)
    drawn = pair_up(images, drawn_on)
    is_converted = any(image in pairing.masks for image in drawn.masks or images)
    if drawn_on and not is_converted:
        reader = labelme_reader([masks / file for file in drawn.masks.values()], classes.names)
        return MaskSet.of(masks, drawn, lambda _: reader)
    if not pairing.masks and (texts := _yolo_files(masks)):
        numbers, background, notes = yolo_numbers(masks, classes.names)
        found = MaskSet.of(
            masks, pair_up(images, texts), lambda i: YoloMask(numbers, background, size_of(i))
        )
        return replace(found, notes=notes)
    paths = {image: masks / file for image, file in pairing.masks.items()}
    if threshold is None:
        mask_format = with_binary_values(classes, paths.values(), ignore).mask_format(ignore)
    elif len(classes.names) == 2:
        mask_format = MaskFormat(dict.fromkeys(ignore, IGNORE), threshold=threshold)
    else:
        raise UserError(f"--mask-threshold is for two classes, and there are {len(classes.names)}.")
    return MaskSet.of(masks, pairing, lambda _: mask_format)


def undrawn_among(masks: Mapping[Path, Mask], place: Path) -> list[Path]:
    """The images on which nothing is drawn, in an export that lists even those that nobody opened.

    LabelMe and Label Studio list an image only once somebody has saved or submitted it.
    """
    exports = (place, place.parent) if place.name == cvat.MASKS else (place,)
    export = next(filter(cvat.is_cvat_export, exports), None)

    def is_undrawn(mask: Mask) -> bool:
        if isinstance(mask.format, CocoMask):
            return not mask.format.shapes
        if isinstance(mask.format, YoloMask):
            return not read_text(mask.path, "YOLO label file").strip()
        return bool(export and cvat.is_unpainted(export, mask.path))

    return [image for image, mask in masks.items() if is_undrawn(mask)]


def _holds_yolo_labels(masks: Path) -> bool:
    return bool(_yolo_files(masks)) and not list_files(masks, (".png", ".tif", ".tiff", ".json"))


def _yolo_files(folder: Path) -> list[Path]:
    """The text files that are empty or begin with numbers, which lists of classes do not."""
    texts = list_files(folder, (".txt",))
    start = re.compile(rb"(\xef\xbb\xbf)?\s*($|[\d.]+[ \t]+-?[\d.])")
    return [text for text in texts if start.match((folder / text).read_bytes())]


def _cvat_export(masks: Path, classes: ClassList) -> Path | None:
    """Its top folder. Its masks' own folder stands for it, unless they can be read as they are."""
    if masks.name == cvat.MASKS and cvat.is_cvat_export(masks.parent) and not classes.colours:
        files = list_files(masks, MASK_ENDINGS)[:1]
        if any(open_upright(masks / file, "mask")[0].mode == "RGB" for file in files):
            return masks.parent
    return masks if cvat.is_cvat_export(masks) else None


def _in_file(
    folder: Path,
    images: Sequence[Path],
    file: Path,
    classes: Sequence[str],
    ignore: Sequence[int],
    size_of: SizeOf,
) -> MaskSet:
    found: Mapping[Path, MaskReader]
    if label_studio.is_label_studio(file):
        annotations, spare = label_studio.annotations_in(file, images)
        ids, background = label_studio.label_ids(annotations, classes, file)
        notes = list[str]()
        found = {
            image: label_studio.LabelStudioMask(regions, ids, background, size_of(image))
            for image, regions in annotations.items()
        }
    else:
        coco = CocoFile(file, classes, ignore)
        (found, spare), notes = coco.masks_of(images, folder), coco.notes
    paired = {image: Mask(file, found[image]) for image in images if image in found}
    return MaskSet(paired, [image for image in images if image not in found], spare, [], notes)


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

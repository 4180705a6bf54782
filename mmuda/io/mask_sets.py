"""A user's masks, as images or as a labelling tool's files, paired with their images."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from mmuda.files import IMAGE_ENDINGS, VOLUME_ENDINGS, list_files, read_text
from mmuda.io import cvat, label_studio
from mmuda.io.arrays import ARRAY_ENDINGS
from mmuda.io.class_folders import LayeredMask, class_folders
from mmuda.io.classes_file import ClassList, is_coco, read_classes
from mmuda.io.coco import CocoFile, with_background
from mmuda.io.coco_shapes import CocoMask
from mmuda.io.dicom import is_dicom, is_named_as_dicom, series_of
from mmuda.io.drawn import MaskReader, background_id
from mmuda.io.labelme import labelled_image, labelme_reader
from mmuda.io.listing import images_in
from mmuda.io.mask_meanings import format_of
from mmuda.io.masks import MaskFormat
from mmuda.io.pairing import MASK_ENDINGS, Pairing, is_named_as_mask, masks_among, pair_up
from mmuda.io.pictures import open_upright
from mmuda.io.placed_masks import PlacedMask, needs_placing
from mmuda.io.placement import displacement, doubtful_turn, missing_turn
from mmuda.io.raster import Raster
from mmuda.io.rasters import open_raster
from mmuda.io.run_length_tables import TABLE_ENDINGS, masks_in_table
from mmuda.io.unread import note_on_unread
from mmuda.io.volumes import is_volume
from mmuda.io.yolo import YoloMask, names_in, yolo_numbers
from mmuda.utils.errors import UserError, counted, some

SizeOf = Callable[[Path], tuple[int, int]]

_YAML = (".yaml", ".yml")
_JPEG = (".jpg", ".jpeg")


class Mask(NamedTuple):
    path: Path
    format: MaskReader

    def read(self, page: int = 0) -> np.ndarray:
        return self.format.read(self.path, page)

    def other_page_count(self, image: Raster) -> str | None:
        """The problem, if this mask and its image differ in their number of pages."""
        if isinstance(self.format, PlacedMask):
            return None  # It has the image's pages, or says why not when it is read.
        if isinstance(self.format, LayeredMask) and (problem := self.format.misfit(image)):
            return problem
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
    doubts: list[str] = field(default_factory=list)  # what may be misread, and stops a new run
    are_upright: bool = False  # whether they were drawn on the images as EXIF turns them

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
    if place.is_dir() and (unread := note_on_unread(place)):
        return unread
    cure = "Add one of the same relative path and name, or remove the image."
    if found.spare and place.is_dir():
        cure += f" For names such as {found.spare[0].name}, give --mask-pattern."
    return cure


def class_list(
    classes: Path | None, masks: Path, ignore: Sequence[int] = (), reserves_ignore: bool = True
) -> ClassList:
    """A COCO file can stand in for the classes file. YOLO's `data.yaml` lists no background."""
    if classes and not is_coco(classes):
        if classes.suffix.lower() in _YAML and masks.is_dir() and _holds_yolo_labels(masks):
            return ClassList(with_background(list(names_in(classes).values())))
        listed = read_classes(classes)
        return listed.without_ignore() if reserves_ignore else listed
    if label_studio.is_label_studio(classes or masks):
        raise UserError(f"{classes or masks} does not list its classes. Give --classes too.")
    return ClassList(CocoFile(classes or masks, None, ignore).classes)


def classes_of_run(file: Path, names: Sequence[str]) -> ClassList:
    """A run's classes, with the values or colours that the file they came from gives them."""
    is_yolo = file.suffix.lower() in _YAML and len(names_in(file)) == len(names) - 1
    if is_yolo or is_coco(file):
        return ClassList(list(names))
    listed = read_classes(file)
    return listed if len(listed.names) == len(names) else listed.without_ignore()


def images_beside(
    folder: Path,
    masks: Path | None,
    endings: tuple[str, ...] = IMAGE_ENDINGS,
    pattern: str | None = None,
) -> list[Path]:
    """The folder's images, without any of `masks` that lie among them."""
    images = images_in(folder, endings)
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
    image_files: Mapping[Path, Path] | None = None,
) -> MaskSet:
    """`images` are relative to `folder`; `masks` is a folder, or a file with all of them.

    Args:
        size_of: gives the height and width of an image that is a piece of a file.
        image_files: where the other images are, if not in `folder`.
    """
    files = image_files or {image: folder / image for image in images}

    def drawn_size(image: Path) -> tuple[int, int]:
        if size_of and image not in files:
            return size_of(image)
        raster = open_raster(files[image])
        return (raster.grid.size[1], raster.grid.size[0]) if raster.grid else raster.size

    rules = (classes, ignore, pattern, threshold, drawn_size)
    series = _series_among(files)
    if series and masks.is_dir() and not list_files(masks, VOLUME_ENDINGS):
        slices = {name: file for own in series.values() for name, file in own.items()}
        files = {**files, **slices}
        found = _paired(folder, [*dict.fromkeys([*images, *slices])], masks, *rules, files.values())
        found = _joined(found, series)
    else:
        found = _paired(folder, images, masks, *rules, files.values())
    found = found if image_files or found.are_upright else _upright(folder, found)
    placed = {i: _placed(files[i], mask) for i, mask in found.masks.items() if i in files}
    return replace(found, masks=found.masks | placed)


def _series_among(files: Mapping[Path, Path]) -> dict[Path, dict[Path, Path]]:
    """For each DICOM series of several files, those by their names and in its order."""
    found = {name: series_of(file) for name, file in files.items() if is_dicom(file)}
    return {
        name: {name.with_name(file.name): file for file in series.files}
        for name, series in found.items()
        if series and len(series.files) > 1
    }


def _joined(found: MaskSet, series: Mapping[Path, Mapping[Path, Path]]) -> MaskSet:
    """With the masks of a series' files as one."""
    slices = {name for own in series.values() for name in own}
    masks = {name: mask for name, mask in found.masks.items() if name not in slices}
    unmasked, notes = [name for name in found.unmasked if name not in slices], [*found.notes]
    for name, own in series.items():
        parts = [found.masks.get(part) for part in own]
        if not (first := next(filter(None, parts), None)):
            unmasked.append(name)
            continue
        if any(part and part.format != first.format for part in parts):
            raise UserError(f"Give the DICOM series of {own[name]} a volume or PNG files as masks.")
        files = tuple(part and part.path for part in parts)
        placed = PlacedMask(first.format, own[name], open_raster(own[name]).grid, files)
        masks[name] = Mask(first.path, placed)
        if lacking := files.count(None):
            notes.append(
                f"The series of {own[name]} has no mask or label for {counted(lacking, 'slice')}."
            )
    return replace(found, masks=masks, unmasked=unmasked, notes=notes)


def _placed(file: Path, mask: Mask) -> Mask:
    if isinstance(mask.format, LayeredMask) and is_volume(mask.path):
        return mask  # Its files are read as slices already.
    with suppress(UserError):  # It is reported where it is read.
        image = open_raster(file)
        own = open_raster(mask.path, "mask") if isinstance(mask.format, MaskFormat) else None
        if not isinstance(mask.format, PlacedMask) and needs_placing(image, own):
            return Mask(mask.path, PlacedMask(mask.format, file, image.grid))
    return mask


def _paired(
    folder: Path,
    images: Sequence[Path],
    masks: Path,
    classes: ClassList,
    ignore: Sequence[int],
    pattern: str | None,
    threshold: float | None,
    size_of: SizeOf,
    image_files: Iterable[Path],
) -> MaskSet:
    if masks.is_file() and masks.suffix.lower() in TABLE_ENDINGS:
        coded, spare = masks_in_table(masks, images, classes, ignore, size_of)
        paired = {image: Mask(masks, coded[image]) for image in images if image in coded}
        return MaskSet(paired, [image for image in images if image not in coded], spare, [])
    if masks.is_file():
        return _in_file(folder, images, masks, classes.names, ignore, size_of)
    if export := _cvat_export(masks, classes):
        painted, form = export / cvat.MASKS, cvat.cvat_format(export, classes.names)
        pairing = pair_up(images, list_files(painted, MASK_ENDINGS), pattern)
        return replace(MaskSet.of(painted, pairing, lambda _: form), are_upright=True)
    # LabelMe saves its files beside the images, which may be copies and are no masks.
    drawn_on = {f: i for f in list_files(masks, (".json",)) if (i := labelled_image(masks / f))}
    taken = {*image_files, *drawn_on.values()}
    files = [file for file in list_files(masks, MASK_ENDINGS) if masks / file not in taken]
    pairing = pair_up(images, files, pattern)
    is_alone = len(images) == len(files) == 1 and not images[0].parent.name
    if is_alone and is_named_as_dicom(images[0]) and files[0].name.endswith(VOLUME_ENDINGS):
        pairing = Pairing({images[0]: files[0]}, [], [], [])  # The folder is itself the series.
    if not pairing.masks and (arrays := list_files(masks, ARRAY_ENDINGS)):
        pairing = pair_up(images, [*files, *arrays], pattern)
    drawn = pair_up(images, drawn_on)
    is_converted = any(image in pairing.masks for image in drawn.masks or images)
    if drawn_on and not is_converted:
        reader = labelme_reader([masks / file for file in drawn.masks.values()], classes.names)
        return MaskSet.of(masks, drawn, lambda _: reader)
    if not pairing.masks and (texts := _yolo_files(masks)):
        numbers, background, doubts = yolo_numbers(masks, classes.names)
        found = MaskSet.of(
            masks, pair_up(images, texts), lambda i: YoloMask(numbers, background, size_of(i))
        )
        return replace(found, doubts=doubts)
    if not pairing.masks and files and (folders := class_folders(masks, classes.names)):
        return _by_class(images, folders, classes.names, pattern, threshold)
    paths = [masks / file for file in pairing.masks.values()]
    mask_format, doubts = format_of(paths, classes, ignore, threshold)
    return replace(MaskSet.of(masks, pairing, lambda _: mask_format), doubts=doubts)


def _upright(folder: Path, found: MaskSet) -> MaskSet:
    """With each mask turned as its image is, and a doubt if some may lie elsewhere."""
    masks, doubts = dict(found.masks), list[str]()
    for image, mask in found.masks.items():
        if not isinstance(mask.format, MaskFormat):
            continue
        with suppress(UserError):  # It is reported where it is read.
            pair = open_raster(folder / image), open_raster(mask.path, "mask")
            doubts += filter(None, [doubtful_turn(*pair), displacement(*pair)])
            if (turn := missing_turn(*pair)) != 1:
                masks[image] = Mask(mask.path, replace(mask.format, turn=turn))
    return replace(found, masks=masks, doubts=found.doubts + doubts)


def _by_class(
    images: Sequence[Path],
    folders: Mapping[Path, int | None],
    classes: Sequence[str],
    pattern: str | None,
    threshold: float | None,
) -> MaskSet:
    """An image needs a file in one folder at least."""
    layers: dict[Path, list[tuple[int, Path, int]]] = {image: [] for image in images}
    spare, conflicts = list[Path](), list[str]()
    for folder, index in folders.items():
        pairing = pair_up(images, list_files(folder, MASK_ENDINGS), pattern)
        if index is None and pairing.masks:
            raise UserError(
                f"The folder {folder} has masks, and is none of the classes {some(classes, 12)}. "
                "Add it to the classes file, rename it, or move it away."
            )
        for image, file in pairing.masks.items():
            assert index is not None
            layers[image].append((index, folder / file, (folder / file).stat().st_mtime_ns))
        spare += [folder.name / file for file in pairing.spare]
        conflicts += pairing.conflicts
    form = MaskFormat({}, threshold=threshold or 0, transparent=0)
    background = background_id(classes, [folder.name for folder in folders])
    masks = {
        i: Mask(own[0][1], LayeredMask(own, form, background)) for i, own in layers.items() if own
    }
    return MaskSet(masks, [i for i in images if i not in masks], spare, conflicts)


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
        notes, doubts = list[str](), list[str]()
        found = {
            image: label_studio.LabelStudioMask(regions, ids, background, size_of(image))
            for image, regions in annotations.items()
        }
    else:
        coco = CocoFile(file, classes, ignore)
        (found, spare), notes, doubts = coco.masks_of(images, folder), coco.notes, coco.doubts
    paired = {image: Mask(file, found[image]) for image in images if image in found}
    unmasked = [image for image in images if image not in found]
    return MaskSet(paired, unmasked, spare, [], notes, doubts)

"""A user's own images, with masks or with a list of their classes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmseg.datasets import BaseSegDataset

from mmuda.datasets.class_base import MAX_IMAGE_CLASSES, ClassDataset, Listing
from mmuda.datasets.scenes import SceneCache, region_in, regions_of
from mmuda.datasets.transforms import is_label_loader
from mmuda.files import IMAGE_ENDINGS
from mmuda.io.classes_file import ClassList, read_classes
from mmuda.io.coco import note_on_empty_images
from mmuda.io.coco_shapes import CocoMask
from mmuda.io.image_lists import listed_images
from mmuda.io.list_files import Entry, read_list
from mmuda.io.listing import ENDINGS, STILL_ENDINGS
from mmuda.io.mask_sets import (
    MaskSet,
    class_list,
    classes_of_run,
    cure_for_unmasked,
    find_masks,
    images_beside,
)
from mmuda.io.names import label_key, words_of
from mmuda.io.pairing import masks_among
from mmuda.io.palettes import palette_for
from mmuda.io.rasters import open_raster, pages_to_use
from mmuda.io.scaling import Scaling
from mmuda.io.unread import note_on_unread
from mmuda.registry import DATASETS
from mmuda.utils.errors import UserError, some

_NO_LABEL = {"nan", "na", "n/a", "#n/a", "<na>", "null"}  # as pandas, R and spreadsheets write it


@DATASETS.register_module()
class MaskFolders(BaseSegDataset):
    """Paths are absolute, or relative to `data_root`. Masks are read only if the pipeline asks.

    Args:
        images: a folder, or a text file that names an image on each line.
        masks: a folder, or a file of COCO, Label Studio or run-length codes.
        classes_from: a classes file or a COCO file.
        ignore: mask values that are no class.
        lenient: leave out images with no mask, and list the faults in `problems`.
        classes: the run's classes, which stand in for those of a COCO file.
        scaling: arguments of `Scaling`. With it, files are read at their stored values, and every
            page of a stack is a sample. Without it, each file is one image of RGB bytes.
        regions: a height and width. Larger images are divided, and each region is a sample.
        mask_pattern, mask_threshold, skip_unmasked: as the options of `adapt`.
        reserves_ignore: the name `ignore` in the classes file marks pixels with no label.
    """

    def __init__(
        self,
        data_root: str,
        images: str,
        classes_from: str,
        masks: str | None = None,
        ignore: Sequence[int] = (),
        lenient: bool = False,
        classes: Sequence[str] | None = None,
        scaling: Mapping[str, Any] | None = None,
        regions: tuple[int, int] | None = None,
        mask_pattern: str | None = None,
        mask_threshold: float | None = None,
        reserves_ignore: bool = False,
        skip_unmasked: bool = False,
        **kwargs: Any,
    ) -> None:
        def placed(path: str) -> Path:
            return Path(data_root, Path(path).expanduser()).absolute()

        self._folder, self._place = placed(images), placed(masks) if masks else None
        self._listed: list[Path] = []
        if self._folder.is_file():
            self._folder, self._listed = listed_images(self._folder)
        self.labelled = any(map(is_label_loader, kwargs.get("pipeline", ())))
        listed = placed(classes_from)
        if classes:
            self._classes = (
                classes_of_run(listed, classes) if self.labelled else ClassList([*classes])
            )
        else:
            self._classes = class_list(listed, self._place or listed, ignore, reserves_ignore)
        self._ignore, self._pattern, self._threshold = ignore, mask_pattern, mask_threshold
        self._skips_unmasked = skip_unmasked
        self._scaling = None if scaling is None else Scaling(**scaling)
        self._regions, self._scenes = regions, SceneCache()
        self._found = MaskSet({}, [], [], [])
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self.may_have_title = self._classes.may_have_title
        names = self._classes.names
        super().__init__(
            metainfo=dict(
                classes=tuple(names), palette=self._classes.colours or palette_for(names)
            ),
            data_prefix=dict(img_path=str(self._folder)),
            serialize_data=False,
            **kwargs,
        )
        self._metainfo["mask_values"] = self._mask_values()
        if self.problems and not lenient:
            raise UserError("\n".join([*self.problems[:5], "`mmuda check` lists every problem."]))

    def load_data_list(self) -> list[dict]:
        endings: tuple[str, ...] = IMAGE_ENDINGS
        if self._scaling:
            endings = STILL_ENDINGS if self.labelled else ENDINGS
        images = self._listed or images_beside(self._folder, self._place, endings, self._pattern)
        if not images:
            reason = note_on_unread(self._folder) or f"no name ends in {some(endings, 20)}."
            raise UserError(f"{self._folder} has no images: {reason}")
        if self.labelled:
            images = self._with_masks(images)
        elif self._scaling and (masks := masks_among(images, self._pattern)):
            images = [image for image in images if image not in masks]
            self.notes.append(
                f"In {self._folder}, {some(sorted(masks), 3)} is named as the mask of another "
                "image, and is not read."
            )
        return [sample for image in images for sample in self._samples(str(self._folder / image))]

    def get_data_info(self, idx: int) -> dict:
        info = super().get_data_info(idx)
        if self._scaling:
            info.update(scaling=self._scaling, scenes=self._scenes)
        if self.labelled:
            mask = self._found.masks[Path(info["img_path"]).relative_to(self._folder)]
            info.update(seg_map_path=str(mask.path), mask_format=mask.format)
        return info

    def _with_masks(self, images: list[Path]) -> list[Path]:
        if self._place is None:
            raise UserError(f"The pipeline of {self._folder} loads masks. Give it `masks`.")
        rules = (self._ignore, self._pattern, self._threshold)
        found = self._found = find_masks(self._folder, images, self._place, self._classes, *rules)
        cure = cure_for_unmasked(self._place, found) if found.unmasked else ""
        unmasked = found.unmasked
        if unmasked and found.masks and self._skips_unmasked:
            self.notes.append(
                f"In {self._folder}, {len(unmasked)} of {len(images)} images have no mask, and are "
                f"left out: {some(unmasked, 3)}."
            )
            unmasked = []
        elif found.masks:
            cure += " To leave out all such images, pass --skip-unmasked."
        self.doubts = found.doubts
        self.problems = [f"In {self._folder}, {line}" for line in found.conflicts] + [
            f"{self._folder / image} has no mask in {self._place}. {cure}" for image in unmasked
        ]
        for image, mask in found.masks.items() if self._scaling else ():
            with suppress(UserError):  # It is reported where it is read.
                if problem := mask.other_page_count(open_raster(self._folder / image)):
                    self.problems.append(problem)
        drawn = [mask.format for mask in found.masks.values() if isinstance(mask.format, CocoMask)]
        self.notes += found.notes + note_on_empty_images(self._place, drawn, self._classes.names)
        if found.spare and not self._listed:
            self.notes.append(
                f"In {self._place}, the mask {some(found.spare, 3)} has no image, and is not used."
            )
        return list(found.masks)

    def _samples(self, path: str) -> Iterator[dict[str, Any]]:
        if not self._scaling:
            yield dict(img_path=path, seg_fields=[])
            return
        windows: list[Any] = [None]
        with suppress(UserError):  # It is reported where it is read.
            if self._regions:
                raster = open_raster(path)
                windows = [
                    *regions_of(raster.size, region_in(raster, self._regions, self._scaling))
                ]
        for page in pages_to_use(path):
            yield from (dict(img_path=path, seg_fields=[], page=page, window=w) for w in windows)

    def _mask_values(self) -> list[Any] | None:
        """Each class's value or colour in the user's masks."""
        mask = next(iter(self._found.masks.values()), None)
        values = getattr(mask and mask.format, "values", {})
        is_binary = values.get(255) == 1 or 1 < (self._threshold or 0) < 255
        return self._classes.colours or self._classes.values or ([0, 255] if is_binary else None)


@DATASETS.register_module()
class ListedImages(ClassDataset):
    """`domain` is a file of `path label` lines, whose paths start from its own folder.

    Args:
        classes_file: the names that numbers in the list stand for.
        also_in: folders in which to look for a path that the list's own folder does not have.
    """

    FOLDERS = (".",)

    def __init__(
        self, classes_file: str | None = None, also_in: Sequence[str] = (), **kwargs: Any
    ) -> None:
        self.classes_file, self.also_in = classes_file, also_in
        self.doubts: list[str] = []
        self.may_have_title = False
        super().__init__(**kwargs)

    def read_listing(self) -> Listing:
        file = self.root / self.domain
        entries = read_list(file, self.labelled)
        paths = [self._located(file.parent, entry) for entry in entries]
        if not self.labelled:
            return Listing(paths)
        seen: dict[object, Entry] = {}
        for entry in entries:
            if (first := seen.setdefault(entry.path, entry)).label != entry.label:
                raise UserError(
                    f"{file}, lines {first.line} and {entry.line}: {entry.path} is both "
                    f"{first.label} and {entry.label}. Keep one."
                )
        labels = [entry.label or "" for entry in entries]
        if not self.classes_file:
            _refuse_missing_labels(file, entries)
            return Listing(paths, labels, self._classes_among(labels, file))
        known = read_classes(Path(self.classes_file), MAX_IMAGE_CLASSES)
        self.may_have_title = known.may_have_title
        numbers = zip(known.values or range(len(known.names)), known.names, strict=True)
        further = [(value, known.names[index]) for value, index in known.further.items()]
        names = {str(value): name for value, name in (*numbers, *further)}
        names |= {name: name for name in known.names}
        return Listing(paths, [names.get(label, label) for label in labels], known.names)

    def _located(self, folder: Path, entry: Entry) -> str:
        places = [Path(place, entry.path) for place in (str(folder), *self.also_in)]
        return str(next(filter(Path.is_file, places), places[0]) if self.also_in else places[0])

    def _classes_among(self, labels: Sequence[str], file: Path) -> list[str]:
        spellings: dict[str, list[str]] = {}
        for label in dict.fromkeys(labels):
            spellings.setdefault(label_key(label), []).append(label)
        for alike in (alike for alike in spellings.values() if len(alike) > 1):
            names = f"In {file}, {some(map(repr, alike))}"
            if len({words_of(name) for name in alike}) > 1:  # `black bird` and `blackbird`
                self.doubts.append(
                    f"{names} may be one class or several. Spell them alike or, to keep them "
                    "apart, list each in a --classes file."
                )
            else:
                self.notes.append(
                    f"{names} are read as one class. To keep them apart, list each in a --classes "
                    "file."
                )
        return sorted((alike[0] for alike in spellings.values()), key=_numbers_in_order)


def _refuse_missing_labels(file: Path, entries: Sequence[Entry]) -> None:
    if entry := next((e for e in entries if (e.label or "").casefold() in _NO_LABEL), None):
        raise UserError(
            f"{file}, line {entry.line}: {entry.label} usually marks a missing label. Remove the "
            "row or, if it is a class, list it in a --classes file."
        )


def _numbers_in_order(name: str) -> tuple[bool, int, str]:
    is_number = name.removeprefix("-").isdecimal()
    return not is_number, int(name) if is_number else 0, name.casefold()

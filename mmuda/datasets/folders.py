"""A user's own images, with masks or with a list of their classes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmseg.datasets import BaseSegDataset

from mmuda.datasets.class_base import MAX_IMAGE_CLASSES, ClassDataset, Listing
from mmuda.datasets.classes_file import read_classes
from mmuda.datasets.list_files import Entry, read_list
from mmuda.datasets.locating import spelling_key
from mmuda.datasets.mask_sets import MaskSet, class_list, find_masks, images_beside
from mmuda.datasets.palettes import palette_for
from mmuda.datasets.transforms import is_label_loader
from mmuda.errors import UserError, some
from mmuda.files import IMAGE_ENDINGS
from mmuda.registry import DATASETS


@DATASETS.register_module()
class MaskFolders(BaseSegDataset):
    """Paths are absolute, or relative to `data_root`. Masks are read only if the pipeline asks.

    Args:
        masks: a folder or a COCO file.
        classes_from: a classes file or a COCO file.
        ignore: mask values that are no class.
        lenient: leave out images with no mask, and list the faults in `problems`.
    """

    def __init__(
        self,
        data_root: str,
        images: str,
        classes_from: str,
        masks: str | None = None,
        ignore: Sequence[int] = (),
        lenient: bool = False,
        **kwargs: Any,
    ) -> None:
        def placed(path: str) -> Path:
            return Path(data_root, Path(path).expanduser()).absolute()

        self._folder, self._place = placed(images), placed(masks) if masks else None
        listed = placed(classes_from)
        self._classes = class_list(
            None if listed.suffix.lower() == ".json" else listed, listed, ignore
        )
        self._ignore, self._found = ignore, MaskSet({}, [], [], [])
        self.labelled = any(map(is_label_loader, kwargs.get("pipeline", ())))
        self.problems: list[str] = []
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

    @property
    def spare_masks(self) -> list[Path]:
        return self._found.spare

    def load_data_list(self) -> list[dict]:
        images = images_beside(self._folder, self._place)
        if not images:
            raise UserError(
                f"{self._folder} has no images: no name ends in {some(IMAGE_ENDINGS, 9)}."
            )
        if self.labelled:
            if self._place is None:
                raise UserError(f"The pipeline of {self._folder} loads masks. Give it `masks`.")
            self._found = find_masks(self._folder, images, self._place, self._classes, self._ignore)
            self.problems = [f"In {self._folder}, {line}" for line in self._found.conflicts] + [
                f"{self._folder / image} has no mask in {self._place}. Add one of the same "
                "relative path and name, or remove the image."
                for image in self._found.unmasked
            ]
            images = list(self._found.masks)
        return [dict(img_path=str(self._folder / image), seg_fields=[]) for image in images]

    def get_data_info(self, idx: int) -> dict:
        info = super().get_data_info(idx)
        if self.labelled:
            mask = self._found.masks[Path(info["img_path"]).relative_to(self._folder)]
            info.update(seg_map_path=str(mask.path), mask_format=mask.format)
        return info

    def _mask_values(self) -> list[Any] | None:
        """Each class's value or colour in the user's masks."""
        mask = next(iter(self._found.masks.values()), None)
        values = getattr(mask and mask.format, "values", {})
        binary = [0, 255] if values.get(255) == 1 else None
        return self._classes.colours or self._classes.values or binary


@DATASETS.register_module()
class ListedImages(ClassDataset):
    """`domain` is a file of `path label` lines, whose paths start from its own folder.

    Args:
        classes_file: the names that numbers in the list stand for.
    """

    FOLDERS = (".",)

    def __init__(self, classes_file: str | None = None, **kwargs: Any) -> None:
        self.classes_file = classes_file
        super().__init__(**kwargs)

    def read_listing(self) -> Listing:
        file = self.root / self.domain
        entries = read_list(file, self.labelled)
        paths = [str(file.parent / entry.path) for entry in entries]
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
            spellings = {spelling_key(label): label for label in reversed(labels)}
            return Listing(paths, labels, sorted(spellings.values(), key=_numbers_in_order))
        known = read_classes(Path(self.classes_file), MAX_IMAGE_CLASSES)
        numbers = map(str, known.values or range(len(known.names)))
        names = dict(zip(numbers, known.names, strict=True)) | {n: n for n in known.names}
        return Listing(paths, [names.get(label, label) for label in labels], known.names)


def _numbers_in_order(name: str) -> tuple[int, str]:
    return len(name) if name.isdecimal() else 99, name.casefold()

"""The images, categories and annotations of a COCO file."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from mmuda.files import read_text
from mmuda.io.coco_shapes import CocoMask
from mmuda.io.drawn import as_path, background_id, images_named, named_background
from mmuda.io.masks import IGNORE, MAX_CLASSES
from mmuda.io.names import is_background, match_names, splits_in
from mmuda.utils.errors import UserError, some


class CocoFile:
    """Categories are matched to classes by name. `ignore` lists category ids.

    Attributes:
        notes: what a user should know about how the file is read.
        doubts: why it may be of other images.
    """

    def __init__(self, path: Path, classes: Sequence[str] | None, ignore: Sequence[int]) -> None:
        self.path, self.notes, self.doubts = path, list[str](), list[str]()
        try:
            content = json.loads(read_text(path, "COCO file"))
            for kind in ("images", "categories"):
                self._require_unique_ids(kind, content[kind])
            names = {item["id"]: str(item["name"]) for item in content["categories"]}
            used = {item["category_id"] for item in content["annotations"]}
            parents = self._unused_parents(content["categories"], used, classes or ())
            listed = [names[n] for n in sorted(names) if n not in ignore and n not in parents]
            self.classes = list(classes or with_background(listed))
            ids = self._class_ids({n: names[n] for n in used if n not in ignore})
            shapes = defaultdict(list)
            for item in content["annotations"]:
                class_id = ids.get(item["category_id"], IGNORE)
                shapes[item["image_id"]].append(
                    (item.get("id"), class_id, item.get("segmentation"))
                )
            background = background_id(self.classes, names.values())
            self._masks = [
                CocoMask(
                    item["file_name"],
                    (int(item["height"]), int(item["width"])),
                    shapes.pop(item["id"], []),
                    background,
                )
                for item in content["images"]
            ]
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{path} is no COCO file ({type(error).__name__}: {error}). It needs `images` "
                "with their sizes, `categories` and `annotations`."
            ) from error
        if shapes:
            raise UserError(f"{path} has annotations of the image id {some(shapes)}, but no image.")

    def masks_of(
        self, images: Sequence[Path], folder: Path = Path()
    ) -> tuple[dict[Path, CocoMask], list[Path]]:
        """By relative path, or by the name where that is unique; then the entries left over."""
        named = images_named([mask.name for mask in self._masks], images)
        found: dict[Path, CocoMask] = {}
        spare = []
        for image, mask in zip(named, self._masks, strict=True):
            path = as_path(mask.name)
            if image is None:
                spare.append(Path(path))
            elif path != as_path(image.as_posix()) and _differ_in_split(
                path.parent, (folder / image).parent
            ):
                raise UserError(
                    f"{self.path} labels {mask.name}, which is not {folder / image}: they are of "
                    "different splits. Give the annotations of these images."
                )
            elif found.setdefault(image, mask) is not mask:
                raise UserError(f"The COCO file lists {mask.name} twice. Keep one entry.")
        paths = self.path.absolute(), folder.absolute()
        shared = next((above for above in paths[0].parents if paths[1].is_relative_to(above)), None)
        if _differ_in_split(*(path.relative_to(shared or path.anchor) for path in paths)):
            self.doubts.append(
                f"{self.path} is named for another split than {folder}, whose images may just have "
                "its names. Give the annotations of these images or, if it has them, rename it."
            )
        return found, spare

    def _require_unique_ids(self, kind: str, items: Sequence[Mapping[str, Any]]) -> None:
        counts = Counter(item["id"] for item in items)
        if repeated := [number for number, count in counts.items() if count > 1]:
            raise UserError(
                f"{self.path} gives the id {some(repeated)} to several {kind}, so it is unclear "
                "which one an annotation means. When you merge COCO files, number them anew."
            )

    def _unused_parents(
        self, categories: Sequence[Mapping[str, Any]], used: set[Any], classes: Sequence[str]
    ) -> set[Any]:
        """The ids of categories that only group others, as the first of Roboflow's exports does."""
        parents = {c.get("supercategory") for c in categories if c["id"] in used}
        parents -= {c["name"] for c in categories if c["id"] in used} | set(classes)
        unused = {c["id"]: c["name"] for c in categories if c["name"] in parents}
        if unused:
            self.notes.append(
                f"In {self.path}, the category {some(unused.values())} has no annotation and is "
                "the parent of others, so it is not a class."
            )
        return set(unused)

    def _class_ids(self, categories: dict[Any, str]) -> dict[Any, Any]:
        if not 2 <= len(self.classes) <= MAX_CLASSES:
            raise UserError(f"{self.path} has {len(self.classes)} classes, not 2 to {MAX_CLASSES}.")
        ids = match_names(categories.values(), self.classes)
        unmatched = [name for name, index in ids.items() if index is None]
        ids |= dict.fromkeys(filter(is_background, unmatched), named_background(self.classes))
        if unknown := [f"{name} ({n})" for n, name in categories.items() if ids[name] is None]:
            raise UserError(
                f"{self.path} has the category {some(unknown)}, which is no class. Add it to the "
                "classes file, or pass its id to --ignore."
            )
        return {number: ids[name] for number, name in categories.items()}


def note_on_empty_images(
    path: Path, masks: Sequence[CocoMask], classes: Sequence[str]
) -> list[str]:
    if not (empty := [mask for mask in masks if not mask.shapes]):
        return []
    meaning = dict(enumerate(classes)).get(empty[0].background, "unlabelled")
    return [
        f"In {path}, {len(empty)} of {len(masks)} images have no annotation "
        f"({some((mask.name for mask in empty), 3)}), so all their pixels count as {meaning}. If "
        "they are only not labelled yet, remove them."
    ]


def with_background(names: list[str]) -> list[str]:
    others = [name for name in dict.fromkeys(names) if not is_background(name)]
    return ["background", *others]


def _differ_in_split(*paths: PurePosixPath | Path) -> bool:
    """Judged by the last two parts of each path, since those above say little."""
    first, second = (splits_in("/".join(path.parts[-2:])) for path in paths)
    return bool(first and second) and not first & second

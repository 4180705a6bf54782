"""Masks from a COCO annotation file."""

import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from pycocotools import mask as run_lengths

from mmuda.datasets.images import require_size
from mmuda.datasets.locating import spelling_key
from mmuda.datasets.masks import IGNORE, MAX_CLASSES
from mmuda.errors import UserError, some
from mmuda.files import StrPath, read_text


@dataclass(frozen=True)
class CocoMask:
    """One image's annotations. It stands where a `MaskFormat` would."""

    name: str
    size: tuple[int, int]  # height, width
    shapes: Sequence[tuple[Any, int, Any]]  # annotation id, class id, segmentation
    background: int

    def read(self, path: StrPath) -> np.ndarray:
        """Where shapes overlap, the smaller is on top."""
        require_size(f"{self.name} in {path}", *self.size[::-1])
        ids = np.full(self.size, self.background, np.uint8)
        top_area = np.full(self.size, ids.size, np.uint32)
        for number, class_id, segmentation in self.shapes:
            try:
                shape = self._encode(segmentation)
                inside, area = run_lengths.decode(shape) > 0, run_lengths.area(shape)
                if inside.sum() != area:
                    raise ValueError("its runs do not add up to the image")
            except (KeyError, TypeError, ValueError) as error:
                raise UserError(
                    f"{path}: annotation {number} of {self.name} has no usable polygon or RLE "
                    f"({error}). Export the segmentations again."
                ) from error
            inside &= area <= top_area
            ids[inside], top_area[inside] = class_id, area
        return ids

    def _encode(self, segmentation: Any) -> Any:
        if isinstance(segmentation, dict):
            if tuple(segmentation["size"]) != self.size:
                raise ValueError(f"its size is {segmentation['size']}, not {list(self.size)}")
            if isinstance(segmentation["counts"], str):
                return segmentation
            runs = segmentation["counts"]
            if sum(runs) != self.size[0] * self.size[1] or min(runs) < 0:
                raise ValueError("its runs do not add up to the image")
            return run_lengths.frPyObjects(segmentation, *self.size)
        polygons = [np.array(points, float).ravel() for points in segmentation or ()]
        polygons = [points for points in polygons if len(points) >= 6]  # four numbers mean a box
        if not polygons:
            raise ValueError("it has no three points")
        if not all(len(p) % 2 == 0 and (abs(p) < 10 * max(self.size)).all() for p in polygons):
            raise ValueError("its points are no x, y pairs near the image")
        return run_lengths.merge(
            run_lengths.frPyObjects([p.tolist() for p in polygons], *self.size)
        )


class CocoFile:
    """Categories are matched to classes by name. `ignore` lists category ids."""

    def __init__(self, path: Path, classes: Sequence[str] | None, ignore: Sequence[int]) -> None:
        try:
            content = json.loads(read_text(path, "COCO file"))
            names = {item["id"]: str(item["name"]) for item in content["categories"]}
            used = {item["category_id"] for item in content["annotations"]}
            listed = [names[number] for number in sorted(names) if number not in ignore]
            self.classes = list(classes or _with_background(listed))
            ids = self._class_ids(path, {n: names[n] for n in used if n not in ignore})
            shapes = defaultdict(list)
            for item in content["annotations"]:
                class_id = ids.get(item["category_id"], IGNORE)
                shapes[item["image_id"]].append(
                    (item.get("id"), class_id, item.get("segmentation"))
                )
            background = self._background(names.values())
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

    def masks_of(self, images: Sequence[Path]) -> tuple[dict[Path, CocoMask], list[Path]]:
        """By relative path, or by the name where that is unique; then the entries left over."""
        own = {_as_path(image.as_posix()): image for image in images}
        theirs = [_as_path(mask.name) for mask in self._masks]
        counts = [Counter(path.name for path in side) for side in (own, theirs)]
        by_name = {p.name: image for p, image in own.items() if all(c[p.name] == 1 for c in counts)}
        found: dict[Path, CocoMask] = {}
        spare = []
        for path, mask in zip(theirs, self._masks, strict=True):
            if image := own.get(path) or by_name.get(path.name):
                if image in found:
                    raise UserError(f"The COCO file lists {mask.name} twice. Keep one entry.")
                found[image] = mask
            else:
                spare.append(Path(path))
        return found, spare

    def _class_ids(self, path: Path, categories: dict[Any, str]) -> dict[Any, int]:
        if not 2 <= len(self.classes) <= MAX_CLASSES:
            raise UserError(f"{path} has {len(self.classes)} classes, not 2 to {MAX_CLASSES}.")
        ids = {spelling_key(name): index for index, name in enumerate(self.classes)}
        unknown = [
            f"{name} ({n})" for n, name in categories.items() if spelling_key(name) not in ids
        ]
        if unknown:
            raise UserError(
                f"{path} has the category {some(unknown)}, which is no class. Add it to the "
                "classes file, or pass its id to --ignore."
            )
        return {number: ids[spelling_key(name)] for number, name in categories.items()}

    def _background(self, categories: Iterable[str]) -> int:
        """The class of that name, or else the first class if it is no category."""
        keys = list(map(spelling_key, self.classes))
        if "background" in keys:
            return keys.index("background")
        return IGNORE if keys[0] in map(spelling_key, categories) else 0


def _with_background(names: list[str]) -> list[str]:
    others = [name for name in dict.fromkeys(names) if spelling_key(name) != "background"]
    return ["background", *others]


def _as_path(name: str) -> PurePosixPath:
    """Without the extension, which a prediction does not share with its image."""
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/")).with_suffix("")

"""Label Studio's JSON export of brush and polygon labels."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import cv2
import numpy as np

from mmuda.files import ALL_IMAGE_ENDINGS, StrPath, read_text
from mmuda.io.drawn import background_id, class_ids, explaining_format, images_named, new_layers
from mmuda.io.raster import require_size
from mmuda.utils.errors import UserError, some

_KIND = "JSON export of Label Studio"
_NO_REGIONS = ("choices", "textarea", "rating", "number", "taxonomy", "relation")


@dataclass(frozen=True)
class LabelStudioMask:
    """Later regions cover earlier ones."""

    regions: Sequence[Mapping[str, Any]]
    ids: Mapping[str, int]  # by label
    background: int
    size: tuple[int, int]  # the image's, for an annotation with no region

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        with explaining_format(path, _KIND):
            height, width = self._drawn_size
            require_size(path, width, height)
            mask = np.full((height, width), self.background, np.uint8)
            for region in self.regions:
                _paint(mask, region["value"], self.ids[_label(region)])
        return mask

    def layers(self, path: StrPath) -> dict[int, np.ndarray]:
        layers = new_layers(self._drawn_size)
        for number, region in enumerate(self.regions, 1):
            _paint(layers[self.ids[_label(region)]], region["value"], number)
        return dict(layers)

    @property
    def _drawn_size(self) -> tuple[int, int]:
        sizes = [(r["original_height"], r["original_width"]) for r in self.regions]
        return (sizes or [self.size])[0]


def _paint(mask: np.ndarray, shape: Mapping[str, Any], value: int) -> None:
    if "rle" in shape:
        alpha = _decoded(shape["rle"], 4 * mask.size)[3::4].reshape(mask.shape)
        mask[alpha > alpha.max() // 2] = value  # A stroke's edge fades out.
    else:
        points = np.array(shape["points"]) * mask.shape[::-1] / 100
        cv2.fillPoly(mask, [points.astype(np.int32)], [value])


def is_label_studio(file: Path) -> bool:
    """Its files are lists, and COCO's are objects."""
    return read_text(file, "file of labels").lstrip().startswith("[")


def annotations_in(file: Path, images: Sequence[Path]) -> tuple[dict[Path, list], list[Path]]:
    """The regions of each image that was annotated, and the names that fit no image."""
    with explaining_format(file, _KIND):
        tasks = json.loads(read_text(file, _KIND))
        if not all("data" in task for task in tasks):
            raise UserError(f'{file} has no `data` in its tasks. Export as "JSON", not "JSON-MIN".')
        done = [(_image_name(t), r) for t in tasks if (r := _regions(t, file)) is not None]
    names = [name for name, _ in done]
    # An upload gets a prefix, and loses its spaces and most punctuation.
    uploads = [re.sub(r"^[0-9a-f]{8}-", "", Path(name).name) for name in names]
    safe = {Path(re.sub(r"[^-\w./]", "", i.as_posix().replace(" ", "_"))): i for i in images}
    exact, loose = images_named(names, images), images_named(uploads, list(safe))
    found: dict[Path, list] = {}
    spare = []
    for (name, regions), first, second in zip(done, exact, loose, strict=True):
        if not (image := first or (second and safe[second])):
            spare.append(Path(name))
        elif found.setdefault(image, regions) is not regions:
            raise UserError(f"{file} has two tasks for {image}. Keep one.")
    return found, spare


def label_ids(
    annotations: Mapping[Path, list], classes: Sequence[str], file: Path
) -> tuple[dict[str, int], int]:
    """The class of each label, and that of the pixels in no region."""
    with explaining_format(file, _KIND):
        labels = {_label(region) for regions in annotations.values() for region in regions}
    return dict(sorted(class_ids(labels, classes, file).items())), background_id(classes, labels)


def _image_name(task: Mapping[str, Any]) -> str:
    for value in task["data"].values():
        address = urlsplit(str(value))
        name = parse_qs(address.query).get("d", [unquote(address.path)])[0]
        if name.lower().endswith(ALL_IMAGE_ENDINGS):
            return name
    raise ValueError(f"the task {task.get('id', '')} names no image")


def _regions(task: Mapping[str, Any], file: Path) -> list | None:
    """None for a task that nobody has submitted. A file made for import has only predictions."""
    offered = task["annotations"] if "annotations" in task else task.get("predictions", ())
    kept = [annotation for annotation in offered if not annotation.get("was_cancelled")]
    kept = [annotation for annotation in kept if annotation.get("ground_truth")] or kept
    if len(kept) > 1:
        raise UserError(f"{file} has {len(kept)} annotations of {_image_name(task)}. Keep one.")
    if not kept:
        return None
    regions = [region for region in kept[0]["result"] if region["type"] not in _NO_REGIONS]
    if other := {r["type"] for r in regions} - {"brushlabels", "polygonlabels"}:
        raise UserError(
            f"{file} has regions of the type {some(sorted(other))}. Only BrushLabels and "
            "PolygonLabels are read; delete the others."
        )
    return regions


def _label(region: Mapping[str, Any]) -> str:
    (label,) = region["value"][region["type"]]
    return str(label)


def _decoded(code: Sequence[int], length: int) -> np.ndarray:
    """The RGBA bytes of a brush region.

    The header has 32 bits for their number, 5 for the width of a value, and 4 for each of four
    widths of a count. Each block then has a bit that says whether one value repeats, 2 bits that
    choose a width, the count, and the value or values. Widths and counts are stored less one.
    """
    bits, position = "".join(f"{byte:08b}" for byte in bytes(code)), 0

    def take(width: int) -> int:
        nonlocal position
        position += width
        return int(bits[position - width : position], 2)

    if take(32) != length:
        raise ValueError("a brush region is not of its image's size")
    value_width, count_widths = take(5) + 1, [take(4) + 1 for _ in range(4)]
    values, done = np.zeros(length, np.uint8), 0
    while done < length:
        repeats, count = take(1), take(count_widths[take(2)]) + 1
        values[done : done + count] = [take(value_width) for _ in range(1 if repeats else count)]
        done += count
    return values

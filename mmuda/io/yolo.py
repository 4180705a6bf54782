"""YOLO's segmentation labels: a text file for each image, with a polygon on each line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import yaml

from mmuda.files import StrPath, read_text
from mmuda.io.drawn import background_id, class_ids, explaining_format, named_background, new_layers
from mmuda.utils.errors import UserError, some

_KIND = "YOLO label file"
_BEYOND = 0.01  # Ultralytics lets points lie so far outside the image.


@dataclass(frozen=True)
class YoloMask:
    """Where polygons overlap, the smaller is on top, as in Ultralytics."""

    ids: Mapping[int, int]  # by YOLO's class number
    background: int
    size: tuple[int, int]  # the image's height and width

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        mask = np.full(self.size, self.background, np.uint8)
        for index, points in self._largest_first(path):
            cv2.fillPoly(mask, [points], [index])
        return mask

    def layers(self, path: StrPath) -> dict[int, np.ndarray]:
        layers = new_layers(self.size)
        for number, (index, points) in enumerate(self._largest_first(path), 1):
            cv2.fillPoly(layers[index], [points], [number])
        return dict(layers)

    def _largest_first(self, path: StrPath) -> list[tuple[int, np.ndarray]]:
        lines = enumerate(read_text(Path(path), _KIND).splitlines(), 1)
        shapes = [self._shape(f"{path}, line {n},", line) for n, line in lines if line.strip()]
        return sorted(shapes, key=lambda shape: -cv2.contourArea(shape[1]))

    def _shape(self, place: str, line: str) -> tuple[int, np.ndarray]:
        with explaining_format(place, "YOLO polygon"):
            number, *values = map(float, line.split())
        if len(values) == 4:
            raise UserError(f"{place} has a box. Export the labels in YOLO's segmentation format.")
        is_inside = all(-_BEYOND <= value <= 1 + _BEYOND for value in values)
        if len(values) < 6 or len(values) % 2 or not is_inside:
            raise UserError(f"{place} needs a class and three or more x y pairs from 0 to 1.")
        if number not in self.ids:
            raise UserError(
                f"{place} has the class {number:g}, and the known ones are {some(self.ids, 12)}. "
                "Put the data.yaml that names them beside the labels' folder."
            )
        points = np.reshape(values, (-1, 2)) * self.size[::-1]
        return self.ids[int(number)], points.astype(np.int32)


def yolo_numbers(folder: Path, classes: Sequence[str]) -> tuple[dict[int, int], int, list[str]]:
    """The class of each of YOLO's numbers, the background's, and a doubt if they are guessed."""
    if found := _names_near(folder):
        file, names = found
        ids = class_ids(names.values(), classes, file)
        return {n: ids[name] for n, name in names.items()}, background_id(classes, ids), []
    background = background_id(classes, ())
    numbers = dict(enumerate(index for index in range(len(classes)) if index != background))
    if len(classes) == 2 and named_background(classes) is not None:
        return numbers, background, []
    meaning = ", ".join(f"{number}: {classes[index]}" for number, index in numbers.items())
    doubt = (
        f"No data.yaml says which class each number in {folder} is. Put one beside that folder, "
        f"with a line such as `names: {{{meaning}}}`."
    )
    return numbers, background, [doubt]


def names_in(file: Path) -> dict[int, str]:
    """The `names` of a `data.yaml`, by number."""
    try:
        content = yaml.safe_load(read_text(file, "YOLO data file"))
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML. Mend it, or move it away.") from error
    with explaining_format(file, "YOLO data file"):
        names = content.get("names", ()) if isinstance(content, dict) else content or ()
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return dict(sorted((int(number), str(name)) for number, name in pairs))


def _names_near(folder: Path) -> tuple[Path, dict[int, str]] | None:
    """Layouts are `labels`, `labels/train` and `train/labels`, with the YAML file above them."""
    places = (folder, *folder.parents[:2])
    files = (file for place in places for file in sorted(place.glob("data*.y*ml")))
    return next(((file, names) for file in files if (names := names_in(file))), None)

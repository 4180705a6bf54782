"""LabelMe's JSON files, one for each image."""

import base64
import io
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from mmuda.files import StrPath, read_text
from mmuda.io.drawn import background_id, class_ids, explaining_format
from mmuda.io.masks import IGNORE
from mmuda.io.raster import require_size

PARTIAL = "partial"  # With this flag, a file's pixels in no shape have no label.
_LINE_WIDTH, _POINT_RADIUS = 10, 5  # as LabelMe's own converters draw them
_KIND = "LabelMe file"


@dataclass(frozen=True)
class LabelMeMask:
    """Later shapes cover earlier ones, as in LabelMe's converters."""

    ids: Mapping[str, int]  # by label
    background: int

    def read(self, path: StrPath, page: int = 0) -> np.ndarray:
        with explaining_format(path, _KIND):
            content = _content(Path(path))
            size = int(content["imageWidth"]), int(content["imageHeight"])
            require_size(path, *size)
            is_partial = (content.get("flags") or {}).get(PARTIAL)
            canvas = Image.new("L", size, IGNORE if is_partial else self.background)
            for shape in content["shapes"]:
                _draw(canvas, shape, self.ids[shape["label"]])
        return np.array(canvas)

    def layers(self, path: StrPath) -> dict[int, np.ndarray]:
        """Shapes with one `group_id` are one object."""
        content, numbers = _content(Path(path)), dict[object, int]()
        size = int(content["imageWidth"]), int(content["imageHeight"])
        layers = defaultdict[int, Image.Image](lambda: Image.new("I", size))
        for place, shape in enumerate(content["shapes"]):
            group = place if shape.get("group_id") is None else str(shape["group_id"])
            number = numbers.setdefault(group, len(numbers) + 1)
            _draw(layers[self.ids[shape["label"]]], shape, number)
        return {index: np.array(canvas) for index, canvas in layers.items()}


def labelme_reader(files: Sequence[Path], classes: Sequence[str]) -> LabelMeMask:
    ids: dict[str, int] = {}
    for file in files:
        with explaining_format(file, _KIND):
            ids |= class_ids((shape["label"] for shape in _content(file)["shapes"]), classes, file)
    return LabelMeMask(dict(sorted(ids.items())), background_id(classes, ids))


def labelled_image(file: Path) -> Path | None:
    """The image that a LabelMe file was drawn on. It is None for any other JSON file."""
    if b'"shapes"' not in file.read_bytes():
        return None
    with explaining_format(file, _KIND):
        return file.parent / (_content(file).get("imagePath") or "").replace("\\", "/")


def _content(file: Path) -> Any:
    return json.loads(read_text(file, _KIND))


def _draw(canvas: Image.Image, shape: Mapping[str, Any], value: int) -> None:
    pen, kind = ImageDraw.Draw(canvas), shape.get("shape_type") or "polygon"
    points = [(float(x), float(y)) for x, y in shape["points"]]
    x, y = points[0]
    if not all(abs(number) < 10 * max(canvas.size) for point in points for number in point):
        raise ValueError(f"a {kind} lies far outside the image")
    if kind in ("polygon", "oriented_rectangle"):
        pen.polygon(points, value, value)
    elif kind == "rectangle":  # X-AnyLabeling gives all four corners.
        xs, ys = zip(*points, strict=True)
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), value, value)
    elif kind in ("circle", "point"):
        radius = math.dist(*points) if kind == "circle" else _POINT_RADIUS
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), value, value)
    elif kind in ("line", "linestrip"):
        pen.line(points, value, _LINE_WIDTH)
    elif kind == "mask":
        with Image.open(io.BytesIO(base64.b64decode(shape["mask"]))) as stencil:
            canvas.paste(value, (int(x), int(y)), Image.fromarray(np.asarray(stencil) > 0))
    else:
        raise ValueError(f"the shape type {kind!r} is not read")

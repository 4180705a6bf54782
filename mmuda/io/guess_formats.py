"""Writing guessed masks as the files that labelling tools open."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np
import yaml
from PIL import Image
from pycocotools import mask as run_lengths

from mmuda.files import write_json
from mmuda.io import cvat
from mmuda.io.class_folders import folder_names
from mmuda.io.drawn import background_id, named_background
from mmuda.io.images import write_png
from mmuda.io.labelme import PARTIAL
from mmuda.io.outlines import outlines
from mmuda.io.palettes import palette_for
from mmuda.io.run_lengths import part_codes
from mmuda.io.shapes import Shapes

IMAGES = "images"
BY_STEM = ("masks", "labelme", "yolo", "cvat")  # They name a label after its image's stem.


@dataclass(frozen=True)
class Guesses:
    """`masks` holds class ids, by each image's path inside `folder / IMAGES`.

    Attributes:
        values: each class's value or colour in the user's own masks, if that is not its id.
        shapes: the same guesses, from a model that tells objects apart or lets classes overlap.
        layered: the classes that overlap, if any do.
    """

    folder: Path
    masks: Mapping[Path, np.ndarray]
    classes: Sequence[str]
    palette: Sequence[Sequence[int]]
    values: Sequence[Any] | None = None
    shapes: Mapping[Path, Shapes] = field(default_factory=dict)
    layered: Sequence[int] = ()

    @property
    def background(self) -> int:
        return background_id(self.classes, ())

    @property
    def drawn(self) -> dict[int, str]:
        """The classes that get shapes."""
        own = self.layered or [i for i in range(len(self.classes)) if i != self.background]
        return {index: self.classes[index] for index in own}

    def parts(self, name: Path) -> Iterator[tuple[int, np.ndarray]]:
        """The class and the pixels of each object, or of each class if objects are not numbered."""
        shapes = self.shapes.get(name) or Shapes(self.masks[name])
        for index in self.drawn:
            numbers = shapes.of_class(index)
            yield from ((index, numbers == own) for own in np.unique(numbers[numbers > 0]))

    def polygons(self, name: Path) -> Iterator[tuple[int, np.ndarray]]:
        return ((index, points) for index, part in self.parts(name) for points in outlines(part))


def _masks(guesses: Guesses) -> Path:
    """In the user's own values. Class ids get a palette, without which they would look black."""
    for name, mask in guesses.masks.items():
        for index in guesses.layered:
            layer = np.uint8(255) * (guesses.shapes[name].of_class(index) > 0)
            folder = guesses.folder / "masks" / folder_names(guesses.classes)[index]
            write_png(folder / name.with_suffix(".png"), layer)
        if guesses.layered:
            continue
        path = guesses.folder / "masks" / name.with_suffix(".png")
        if guesses.values:
            table = np.array(guesses.values)
            write_png(path, table.astype(np.uint16 if table.max() > 255 else np.uint8)[mask])
            continue
        colours = np.full((256, 3), 255, np.uint8)
        colours[: len(guesses.classes)] = palette_for(guesses.classes)
        image = Image.fromarray(mask)
        image.putpalette(colours.tobytes())
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
    return guesses.folder / "masks"


def _labelme(guesses: Guesses) -> Path:
    """Beside the images, which is where LabelMe looks and saves."""
    for name, mask in guesses.masks.items():
        shapes = [
            dict(
                label=guesses.classes[i], points=_unrepeated(points), shape_type="polygon", flags={}
            )
            for i, points in guesses.polygons(name)
        ]
        content: dict[str, Any] = dict(version="5.0.1", flags={PARTIAL: False}, shapes=shapes)
        content |= dict(imagePath=name.name, imageData=None)
        content |= dict(imageHeight=mask.shape[0], imageWidth=mask.shape[1])
        write_json(guesses.folder / IMAGES / name.with_suffix(".json"), content)
    return guesses.folder / IMAGES


def _unrepeated(points: np.ndarray) -> list[list[float]]:
    """LabelMe before 6.2 drops the repeats of the first point, so that moves within its pixel."""
    return [(points[0] + 0.25).tolist(), *points[1:].tolist()]


def _coco(guesses: Guesses) -> Path:
    """With run lengths, since COCO's polygons can have no holes."""
    images, annotations = [], list[dict[str, Any]]()
    ids = {index: number for number, index in enumerate(guesses.drawn, 1)}  # 0 means no label
    for number, (name, mask) in enumerate(guesses.masks.items(), 1):
        height, width = mask.shape
        images.append(dict(id=number, file_name=name.as_posix(), height=height, width=width))
        for index, part in guesses.parts(name):
            for code in part_codes(part):
                annotations.append(
                    dict(
                        id=len(annotations) + 1, image_id=number, category_id=ids[index], iscrowd=1
                    )
                    | dict(area=int(run_lengths.area(code)), bbox=run_lengths.toBbox(code).tolist())
                    | dict(segmentation=code | {"counts": code["counts"].decode()})
                )
    categories = [dict(id=ids[index], name=name) for index, name in guesses.drawn.items()]
    path = guesses.folder / "annotations.json"
    write_json(path, dict(images=images, annotations=annotations, categories=categories))
    return path


def _yolo(guesses: Guesses) -> Path:
    numbers = {index: number for number, index in enumerate(guesses.drawn)}
    for name, mask in guesses.masks.items():
        lines = []
        for index, points in guesses.polygons(name):
            centres = ((points + 0.5) / mask.shape[::-1]).ravel()
            lines.append(" ".join([str(numbers[index]), *(f"{x:.6f}" for x in centres)]) + "\n")
        _write_text(guesses.folder / "labels" / name.with_suffix(".txt"), "".join(lines))
    data = dict(train=IMAGES, val=IMAGES, names=dict(enumerate(guesses.drawn.values())))
    _write_text(guesses.folder / "data.yaml", yaml.safe_dump(data, allow_unicode=True))
    return guesses.folder / "labels"


def _cvat(guesses: Guesses) -> Path:
    """A folder, and the same as the ZIP file that CVAT imports. Black is its background."""
    folder, colours = guesses.folder / "cvat", np.array(palette_for(guesses.classes), np.uint8)
    if (background := named_background(guesses.classes)) is not None:
        colours[background] = 0
    lines = ["background:0,0,0::\n"] + [
        f"{name}:{','.join(map(str, colours[index]))}::\n"
        for index, name in enumerate(guesses.classes)
        if index != background
    ]
    _write_text(folder / cvat.LABEL_MAP, "".join(lines))
    stems = (f"{name.with_suffix('').as_posix()}\n" for name in guesses.masks)
    _write_text(folder / "ImageSets" / "Segmentation" / "default.txt", "".join(stems))
    for name, mask in guesses.masks.items():
        write_png(folder / cvat.MASKS / name.with_suffix(".png"), colours[mask])
    shutil.make_archive(str(folder), "zip", folder)
    return folder


def _label_studio(guesses: Guesses) -> Path:
    """Tasks with predictions, for images that are served as local files, and the project's form."""
    tasks = []
    for name, mask in guesses.masks.items():
        about = dict(type="brushlabels", from_name="brush", to_name="image", image_rotation=0)
        about |= dict(original_height=mask.shape[0], original_width=mask.shape[1])
        regions = [
            about
            | {"value": dict(format="rle", rle=_brush(part), brushlabels=[guesses.classes[i]])}
            for i, part in guesses.parts(name)
        ]
        address = f"/data/local-files/?d={quote(Path(IMAGES, name).as_posix())}"
        tasks.append(dict(data=dict(image=address), predictions=[dict(result=regions)]))
    write_json(guesses.folder / "tasks.json", tasks)
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true")
    brush = ElementTree.SubElement(view, "BrushLabels", name="brush", toName="image")
    for index, label in guesses.drawn.items():
        colour = f"#{bytes(guesses.palette[index]).hex()}"
        ElementTree.SubElement(brush, "Label", value=label, background=colour)
    _write_text(guesses.folder / "labeling_config.xml", ElementTree.tostring(view, "unicode"))
    return guesses.folder / "tasks.json"


def _brush(mask: np.ndarray) -> list[int]:
    """The code that `io.label_studio` describes, with 8-bit values and only repeats."""
    flat, widths = mask.ravel(), (3, 4, 8, 16)
    bits = [f"{4 * flat.size:032b}{7:05b}", *(f"{width - 1:04b}" for width in widths)]
    edges = [0, *(np.flatnonzero(flat[1:] != flat[:-1]) + 1).tolist(), flat.size]
    for start, stop in pairwise(edges):
        for done in range(4 * start, 4 * stop, 2**16):
            count = min(4 * stop - done, 2**16)
            bits.append(f"111{count - 1:016b}{255 * int(flat[start]):08b}")
    return np.packbits(np.frombuffer("".join(bits).encode(), np.uint8) - ord("0")).tolist()


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


# Each returns the place that `--target-masks` takes.
WRITERS: dict[str, Callable[[Guesses], Path]] = {
    "masks": _masks,
    "labelme": _labelme,
    "coco": _coco,
    "yolo": _yolo,
    "cvat": _cvat,
    "label-studio": _label_studio,
}

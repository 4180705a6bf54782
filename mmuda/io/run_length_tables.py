"""Tables of run-length codes, as Kaggle's competitions have them."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mmuda.files import ALL_IMAGE_ENDINGS, read_text
from mmuda.io.classes_file import ClassList
from mmuda.io.coco_shapes import CocoMask
from mmuda.io.drawn import background_id, class_ids, images_named
from mmuda.io.tables import column_titles, separator_of
from mmuda.utils.errors import UserError, some

TABLE_ENDINGS = (".csv", ".tsv")
_IMAGE = ("imageid", "imageidclassid", "imagelabel", "image", "img", "filename", "file", "id")
_CLASS = ("classid", "class", "label", "category", "categoryid", "classname")
_CODE = ("encodedpixels", "rle", "rlemask", "maskrle", "encoding", "segmentation", "annotation")
_NO_SHAPE = ("", "-1", "nan")


def masks_in_table(
    file: Path,
    images: Sequence[Path],
    classes: ClassList,
    ignore: Sequence[int],
    size_of: Callable[[Path], tuple[int, int]],
) -> tuple[dict[Path, CocoMask], list[Path]]:
    """The masks of the images that the table lists, and the names that fit no image.

    A code is pairs of a start and a length. Pixels count from 1, down each column.
    """
    rows = defaultdict(list)
    for line, name, label, code in _rows(file):
        rows[name].append((line, label, code))
    labels = {label for own in rows.values() for _, label, code in own if code}
    ids = _class_ids(file, labels, classes, ignore)
    background = background_id(classes.names, labels)
    names = [name if name.lower().endswith(ALL_IMAGE_ENDINGS) else f"{name}.png" for name in rows]
    found, spare, down, across = {}, [], 0, 0
    for (name, own), image in zip(rows.items(), images_named(names, images), strict=True):
        if image is None:
            spare.append(Path(name))
            continue
        size, shapes = size_of(image), []
        for line, label, code in (row for row in own if row[2]):
            runs = _runs(f"{file}, line {line},", code, size)
            shapes.append((line, ids[label], dict(size=size, counts=runs.tolist())))
            steps = runs[1:-1:2] + runs[2::2]  # from the start of one run to that of the next
            down, across = down + (steps == size[0]).sum(), across + (steps == size[1]).sum()
        found[image] = CocoMask(name, size, shapes, background)
    if across > 4 * down + 8:
        raise UserError(
            f"The runs in {file} repeat at the images' width, so they go along the rows. Encode "
            "the masks down each column, as `mask.T.flatten()` does, or save them as PNG."
        )
    return found, spare


def _rows(file: Path) -> Iterator[tuple[int, str, str, str]]:
    """Each row's line, image, class and code. The last two may be empty."""
    text = read_text(file, "table of masks")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines, columns = io.StringIO(text), None
    for number, header in enumerate(lines, 1):  # noqa: B007
        titles = column_titles(header, separator_of(header))
        if {*titles} & {*_IMAGE} and {*titles} & {*_CODE}:
            columns = [
                next((titles.index(title) for title in kind if title in titles), None)
                for kind in (_IMAGE, _CLASS, _CODE)
            ]
            break
    if columns is None:
        raise UserError(f"{file} has no header such as `ImageId,ClassId,EncodedPixels`. Add one.")
    is_joined = bool({"imageidclassid", "imagelabel"} & {*titles})
    reader = csv.reader(lines, delimiter=separator_of(header), skipinitialspace=True)
    for cells in reader:
        cells += [""] * len(titles)
        name, label, code = ("" if at is None else cells[at].strip() for at in columns)
        if is_joined and (match := re.fullmatch(r"(.+\.\w{3,4})_(.+)", name)):
            name, label = match.groups()
        if name or code:
            yield number + reader.line_num, name, label, "" if code.lower() in _NO_SHAPE else code


def _class_ids(
    file: Path, labels: set[str], classes: ClassList, ignore: Sequence[int]
) -> dict[str, int]:
    """A label is a class's name or its value. With two classes, it may be left out."""
    if "" in labels and len(classes.names) != 2:
        raise UserError(f"{file} has codes with no class. Give each one in a column `ClassId`.")
    numbers = {
        label: int(float(label))
        for label in labels - {*classes.names}
        if re.fullmatch(r"\d+(\.0+)?", label)
    }
    values = ClassList(classes.names) if classes.colours else classes
    known = values.mask_format(ignore).values
    background = background_id(classes.names, ())
    if wrong := sorted({n for n in numbers.values() if known.get(n, background) == background}):
        raise UserError(
            f"{file} has the class {some(wrong)}, which is the background or no class. List the "
            "background in the classes file, and write each class's number after its name."
        )
    named = class_ids(labels - {"", *numbers}, classes.names, file)
    return named | {label: known[n] for label, n in numbers.items()} | {"": 1 - background}


def _runs(place: str, code: str, size: tuple[int, int]) -> np.ndarray:
    """COCO's lengths of the runs outside and inside the shape, in turn."""
    words = code.split()
    if len(words) % 2 or not all(word.isdecimal() and len(word) < 12 for word in words):
        raise UserError(f"{place} needs pairs of a start and a length, with spaces between them.")
    pairs = np.array(words, np.int64).reshape(-1, 2)
    bounds = pairs[pairs[:, 0].argsort()].cumsum(1).ravel() - 1
    runs = np.diff(bounds, prepend=0, append=size[0] * size[1])
    if runs.min() < 0:
        raise UserError(
            f"{place} has runs that overlap or lie outside its image of {size[1]}×{size[0]} "
            "pixels. Count the pixels from 1, and give the images at the size that was labelled."
        )
    return runs

"""CVAT's "Segmentation mask 1.1" export: painted masks, and a file that names their colours."""

from collections.abc import Sequence
from pathlib import Path

from mmuda.files import read_text
from mmuda.io.drawn import class_ids, explaining_format
from mmuda.io.masks import Colour, MaskFormat
from mmuda.io.pictures import open_upright
from mmuda.utils.errors import UserError

LABEL_MAP, MASKS = "labelmap.txt", "SegmentationClass"


def is_cvat_export(folder: Path) -> bool:
    return (folder / LABEL_MAP).is_file() and (folder / MASKS).is_dir()


def cvat_format(folder: Path, classes: Sequence[str]) -> MaskFormat:
    names = _names(folder)
    ids = class_ids(names.values(), classes, folder / LABEL_MAP)
    return MaskFormat({}, {colour: ids[name] for colour, name in names.items()})


def is_unpainted(folder: Path, mask: Path) -> bool:
    """Whether a mask of the export in `folder` has nothing but the colour of the background."""
    named = (colour for colour, name in _names(folder).items() if name == "background")
    colours = open_upright(mask, "mask")[0].convert("RGB").getcolors(1)
    return bool(colours and colours[0][1] == next(named, (0, 0, 0)))


def _names(folder: Path) -> dict[Colour, str]:
    """Each line of the label map is `name:R,G,B:parts:actions`."""
    file, names = folder / LABEL_MAP, dict[Colour, str]()
    with explaining_format(file, "label map"):
        for line in read_text(file, "label map").splitlines():
            if line.strip() and not line.lstrip().startswith("#"):
                name, colour, _, _ = line.strip().rsplit(":", 3)
                red, green, blue = map(int, colour.split(","))
                if (other := names.setdefault((red, green, blue), name)) != name:
                    raise UserError(
                        f"{file} gives {other} and {name} one colour. Change it in CVAT, and "
                        "export again."
                    )
    return names

"""A few images of each data set, to see that they are read as they were meant."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from mmuda.adapting.inspecting import image_of
from mmuda.datasets.palettes import overlay, palette_for
from mmuda.datasets.transforms import read_labels
from mmuda.deploying.run_data import spread
from mmuda.errors import UserError
from mmuda.files import replacing

_COLUMNS, _WIDTH, _HEIGHT, _LINE = 6, 220, 165, 22
_NAMED_COLOURS = 60


def save_contact_sheet(path: Path, datasets: Mapping[str, Any]) -> None:
    """A row for each role, with masks painted over their images, and then the colours' names."""
    meta = datasets["source"].metainfo
    palette = meta.get("palette") or palette_for(meta["classes"])
    key = (
        list(zip(meta["classes"], palette, strict=False))[:_NAMED_COLOURS]
        if "palette" in meta
        else []
    )
    row_height = _HEIGHT + _LINE + 8
    key_top = len(datasets) * row_height
    sheet = Image.new(
        "RGB", (_COLUMNS * _WIDTH, key_top + _LINE * -(-len(key) // _COLUMNS)), "white"
    )
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for row, (role, dataset) in enumerate(datasets.items()):
        for column, index in enumerate(spread(len(dataset), _COLUMNS) if len(dataset) else ()):
            info, left, top = dataset.get_data_info(index), column * _WIDTH, row * row_height
            name = Path(info["img_path"]).name
            name = meta["classes"][info["listed_label"]] if "listed_label" in info else name
            pen.text((left + 2, top + 4), f"{role}: {name}"[:30], "black", font)
            with suppress(UserError):  # it is among the problems
                sheet.paste(_tile(info, palette), (left + 2, top + _LINE))
    for number, (name, colour) in enumerate(key):
        left, top = number % _COLUMNS * _WIDTH + 2, key_top + number // _COLUMNS * _LINE
        pen.rectangle((left, top, left + 14, top + 14), tuple(colour))
        pen.text((left + 20, top), name[:26], "black", font)
    with replacing(path) as scratch:
        sheet.save(scratch, "png")


def _tile(info: Mapping[str, Any], palette: Any) -> Image.Image:
    image = Image.fromarray(np.ascontiguousarray(image_of(info)))
    image = ImageOps.contain(
        image.resize([max(side, max(image.size) // 50) for side in image.size]),
        (_WIDTH - 4, _HEIGHT),
    )
    if not info.get("seg_map_path"):
        return image
    ids = Image.fromarray(read_labels(info)).resize(image.size, Image.Resampling.NEAREST)
    return Image.fromarray(overlay(np.asarray(image), np.asarray(ids), palette))

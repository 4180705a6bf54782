"""A sheet of images beside their masks."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmuda.io.masks import Colour, read_values

_GAP, _HEADING, _ZOOM = 6, 30, 3


def save_comparison(
    path: Path,
    images: Sequence[Path],
    mask_folders: Mapping[str, Path],
    palette: Sequence[Colour],
) -> None:
    """A row per image: the image, then its mask from each folder under that folder's heading."""
    colours = np.zeros((256, 3), np.uint8)
    colours[: len(palette)] = palette
    rows = [
        [Image.open(image).convert("RGB")]
        + [Image.fromarray(colours[read_values(f / image.name)]) for f in mask_folders.values()]
        for image in images
    ]
    width, height = (side * _ZOOM for side in rows[0][0].size)
    size = (len(rows[0]) * (width + _GAP) + _GAP, len(rows) * (height + _GAP) + _HEADING)
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(18)
    for column, heading in enumerate(["image", *mask_folders]):
        left = _GAP + column * (width + _GAP)
        pen.text((left + width / 2, _HEADING / 2), heading, "black", font, anchor="mm")
        for number, row in enumerate(rows):
            tile = row[column].resize((width, height), Image.Resampling.NEAREST)
            sheet.paste(tile, (left, _HEADING + number * (height + _GAP)))
    sheet.save(path)

"""A few images of each data set, to see that they are read as they were meant."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from mmuda.datasets.scenes import SceneCache, picture_of, read_sample, short_name
from mmuda.datasets.transforms import read_labels
from mmuda.files import replacing
from mmuda.io.palettes import overlay, palette_for
from mmuda.io.rasters import open_raster
from mmuda.io.scaling import Scaling
from mmuda.runs.run_data import spread
from mmuda.utils.errors import UserError

_COLUMNS, _WIDTH, _HEIGHT, _LINE = 6, 220, 165, 22
_NAMED_COLOURS = 60
_LARGEST_SHOWN = 2048  # pixels a side; of a larger scene, the centre is shown

Predict = Callable[[np.ndarray], np.ndarray]  # from scaled pixels to class ids


def save_contact_sheet(
    path: Path,
    datasets: Mapping[str, Sequence[Any]],
    scalings: Mapping[str, Sequence[Scaling]],
    predict: Predict | None = None,
) -> None:
    """A row for each folder as the network will see it, one with its masks, and their colours.

    With `predict`, the target also has a row of predictions.
    """
    meta = next(iter(datasets.values()))[0].metainfo
    palette = meta.get("palette") or palette_for(meta["classes"])
    key = (
        [*zip(meta["classes"], palette, strict=False)][:_NAMED_COLOURS] if "palette" in meta else []
    )
    rows = [
        (role, dataset, scaling, is_painted)
        for role, own in datasets.items()
        for dataset, scaling in zip(own, scalings.get(role) or [Scaling()] * len(own), strict=True)
        for is_painted in ((False, True) if (predict if role == "target" else key) else (False,))
    ]
    row_height = _HEIGHT + _LINE + 8
    key_top = len(rows) * row_height
    height = key_top + _LINE * -(-len(key) // _COLUMNS)
    sheet = Image.new("RGB", (_COLUMNS * _WIDTH, height), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for row, (role, dataset, scaling, is_painted) in enumerate(rows):
        for column, index in enumerate(spread(len(dataset), _COLUMNS) if len(dataset) else ()):
            info, left, top = dataset.get_data_info(index), column * _WIDTH, row * row_height
            with suppress(UserError):  # It is among the problems.
                if "scaling" in info:
                    window = info["window"] if "piece" in info else _centre(info, key)
                    info |= dict(scaling=scaling, scenes=SceneCache(), window=window)
                is_listed = "listed_label" in info
                name = meta["classes"][info["listed_label"]] if is_listed else short_name(info)
                title, ids = f"{role}: {name}", None
                if is_painted and predict and role == "target":
                    ids = predict(read_sample(info)[0])
                    title = f"predicted: {name if key else meta['classes'][ids.item()]}"
                elif is_painted and info.get("seg_map_path"):
                    ids = read_labels(info)
                pen.text((left + 2, top + 4), title[:34], "black", font)
                sheet.paste(_tile(info, ids if key else None, palette), (left + 2, top + _LINE))
    for number, (name, colour) in enumerate(key):
        left, top = number % _COLUMNS * _WIDTH + 2, key_top + number // _COLUMNS * _LINE
        pen.rectangle((left, top, left + 14, top + 14), tuple(colour))
        pen.text((left + 20, top), name[:26], "black", font)
    with replacing(path) as scratch:
        sheet.save(scratch, "png")


def _centre(info: Mapping[str, Any], segments: object) -> tuple[int, ...] | None:
    raster = open_raster(info["img_path"])
    if not (segments and raster.reads_windows and min(raster.size) > _LARGEST_SHOWN):
        return None
    height, width = 3 * _HEIGHT, 3 * _WIDTH
    return (raster.height - height) // 2, (raster.width - width) // 2, height, width


def _tile(info: Mapping[str, Any], ids: np.ndarray | None, palette: Any) -> Image.Image:
    image = Image.fromarray(np.ascontiguousarray(picture_of(info)))
    image = ImageOps.contain(
        image.resize([max(side, max(image.size) // 50) for side in image.size]),
        (_WIDTH - 4, _HEIGHT),
    )
    if ids is None:
        return image
    resized = Image.fromarray(ids.astype(np.uint8)).resize(image.size, Image.Resampling.NEAREST)
    return Image.fromarray(overlay(np.asarray(image), np.asarray(resized), palette))

"""Images, masks and labels that a program holds, and writing them to files without loss."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import torch
from PIL import Image

from mmuda.io.images import write_png
from mmuda.io.pictures import turned_upright
from mmuda.io.raster import MAX_BANDS
from mmuda.utils.errors import UserError, some

InMemory = np.ndarray | torch.Tensor | Image.Image

USUAL_BANDS = 4  # An axis as short as this is no side of an image.
_IMAGE_KEYS = ("image", "img", "pixel_values")
_LABEL_KEYS = ("mask", "annotation", "label", "labels", "target")


def image_and_label(item: Any, name: str) -> tuple[Any, Any]:
    """Of an item of a data set. The label is None if it has none."""
    if isinstance(item, Mapping):
        image, label = (
            next((item[key] for key in keys if key in item), None)
            for keys in (_IMAGE_KEYS, _LABEL_KEYS)
        )
        if image is None:
            raise UserError(f"{name} has the keys {some(item)}. Put its image under 'image'.")
        return image, label
    if isinstance(item, tuple | list) and item:
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def image_pixels(image: Any, name: str) -> np.ndarray:
    """Height × width × bands, with the values that a file would hold."""
    if isinstance(image, Image.Image):
        image = turned_upright(image)
        is_plain = image.mode in ("L", "RGB", "RGBA", "F") or image.mode.startswith("I")
        return np.atleast_3d(np.array(image if is_plain else image.convert("RGBA").convert("RGB")))
    pixels = _bands_last(image, name)
    return np.uint8(255) * pixels if pixels.dtype == bool else pixels


def mask_pixels(mask: Any, name: str) -> np.ndarray:
    """Height × width × 1 values, or × 3 colours."""
    if isinstance(mask, Image.Image):
        mask = np.array(turned_upright(mask))
    pixels = _bands_last(mask, name)
    bands = pixels.shape[2]
    if bands > 1 and (bands != 3 or pixels.max() == 1):
        raise UserError(
            f"{name} has {bands} channels. Give one class id for each pixel; of one-hot channels, "
            "give their argmax."
        )
    is_bytes = pixels.min() >= 0 and pixels.max() <= 255 and not (pixels % 1).any()
    return pixels.astype(np.uint8) if is_bytes else pixels


def write_losslessly(stem: Path, pixels: np.ndarray) -> Path:
    """As a PNG, which labelling tools open, if that can hold them, and otherwise as a TIFF."""
    bands = pixels.shape[2]
    pixels = pixels[..., 0] if bands == 1 else pixels
    if pixels.dtype == np.uint8 and bands in (1, 3, 4):
        write_png(file := stem.with_suffix(".png"), pixels)
    else:
        layout: dict[str, Any] = {"planarconfig": "contig"} if bands > 1 else {}
        file = stem.with_suffix(".tif")
        tifffile.imwrite(file, pixels, photometric="minisblack", metadata=None, **layout)
    return file


def _bands_last(given: Any, name: str) -> np.ndarray:
    if isinstance(given, torch.Tensor):
        given = (given.float() if given.dtype == torch.bfloat16 else given).numpy(force=True)
    if not isinstance(given, np.ndarray):
        raise UserError(
            f"{name} is of the type {type(given).__name__}. Give an array, a tensor, a PIL image "
            "or the path of a file."
        )
    if given.dtype.kind not in "buif":
        raise UserError(f"{name} holds {given.dtype} values. Give integers or floats.")
    if np.ma.is_masked(given):
        raise UserError(f"{name} is a masked array. Fill its gaps, as with `.filled(np.nan)`.")
    array = np.asarray(given, np.float32 if given.dtype == np.float16 else None)
    if array.ndim == 2 and array.size:
        return array[..., None]
    for most in (MAX_BANDS, USUAL_BANDS, 1) if array.ndim == 3 and array.size else ():
        if len(axes := [axis for axis in (0, 2) if array.shape[axis] <= most]) == 1:
            return np.moveaxis(array, axes[0], 2)
    raise UserError(
        f"{name} has the shape {array.shape}, which is not clearly that of one image. Give height "
        f"× width, with up to {MAX_BANDS} bands before or after them, and larger sides than that. "
        "Give a volume as a file."
    )

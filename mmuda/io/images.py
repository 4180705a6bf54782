"""Reading an image as RGB bytes, as the benchmarks and models with no value scaling take it."""

from pathlib import Path

import numpy as np
from PIL import Image

from mmuda.files import StrPath
from mmuda.io.pictures import decode_unchanged, open_upright
from mmuda.utils.errors import UserError


def read_image(path: StrPath, page: int = 0) -> np.ndarray:
    """H×W×3 RGB bytes. Transparency is dropped, and 16 bits are cut to their upper 8."""
    image, is_deep = open_upright(path, "image", page)
    if image.mode == "F" or (image.mode == "I" and not is_deep):
        raise UserError(f"{path} has 32-bit values, whose range is unknown. Save 8 or 16 bits.")
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    pixels = np.array((image.convert("RGBA") if image.mode == "P" else image).convert("RGB"))
    if is_deep and pixels.max() < 16 and (brightest := decode_unchanged(path)[..., :3].max()):
        raise UserError(
            f"{path} is a 16-bit image whose values reach only {brightest}, and would be read as "
            "black. Stretch your images to 0–65535, or save them with 8 bits."
        )
    return pixels


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Class ids, mask values or RGB."""
    path.parent.mkdir(parents=True, exist_ok=True)
    dtype = np.uint16 if pixels.dtype == np.uint16 else np.uint8
    Image.fromarray(pixels.astype(dtype, copy=False)).save(path, "png")

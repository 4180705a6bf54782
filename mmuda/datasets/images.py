"""Reading image files as a viewer shows them."""

import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from mmuda.errors import UserError
from mmuda.files import StrPath

MAX_PIXELS = 160_000_000

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # we have our own limit


def read_image(path: StrPath) -> np.ndarray:
    """H×W×3 RGB bytes. Transparency is dropped, and 16 bits are cut to their upper 8."""
    image, is_deep = open_upright(path, "image")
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
    """Class ids or RGB."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8, copy=False)).save(path, "png")


def open_upright(path: StrPath, kind: str) -> tuple[Image.Image, bool]:
    """Decoded and turned as its EXIF tag says, and whether the file has 16 bits a channel."""
    try:
        with Image.open(path) as image:
            require_size(path, *image.size)
            is_deep = ";16" in f"{image.mode}{image.tile}" and image.format != "BMP"
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except (OSError, SyntaxError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition(" '")[0]
        raise UserError(
            f"Cannot read the {kind} {path}: {reason}. Replace the file or remove it."
        ) from error
    return image, is_deep


def require_size(name: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large(f"{name} ({width}×{height})")


def decode_unchanged(path: StrPath) -> np.ndarray:
    """H×W×C as stored, in BGR order. Pillow keeps only the high byte of 16-bit colour."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise UserError(f"Cannot read the 16 bits of {path}. Save it as PNG.")
    return np.atleast_3d(pixels)


def _too_large(name: object) -> UserError:
    return UserError(f"{name} has more than {MAX_PIXELS:,} pixels. Cut it up or shrink it.")

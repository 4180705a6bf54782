"""JPEG, PNG, GIF, PPM and the other formats that Pillow opens."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmuda.files import StrPath
from mmuda.io.raster import (
    ORIENTATION,
    USUAL_LOSS,
    Raster,
    explaining_unreadable,
    orientation,
    require_size,
    too_large,
    upright,
)
from mmuda.utils.errors import UserError

_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # We have our own limit.


class Picture(Raster):
    def __init__(self, path: Path, kind: str) -> None:
        super().__init__(path, kind)
        with _opened(path) as image:
            self._is_deep, mode = _is_deep(image), image.mode
            self.loss = _loss(image)
            self.has_transparency = image.has_transparency_data
            if mode == "P" and image.palette:
                self.palette_bytes = bytes(image.palette.palette)
            if image.format in ("GIF", "WEBP"):  # A JPEG's further pictures are previews.
                self.pages = getattr(image, "n_frames", 1)
            # Pillow would decode a whole PNG to look for a tag at its end.
            self._set_size(image.height, image.width, Image.Image.getexif(image).get(ORIENTATION))
        self.has_alpha = mode in ("LA", "RGBA")
        self.bands = (1 if mode[0] in "1LIF" else 3) + self.has_alpha
        self.colour_order = (1, 2, 3) if self.bands >= 3 else ()
        self.dtype = np.dtype("u2" if self._is_deep else "f4" if mode == "F" else "u1")

    def _page(self, page: int) -> np.ndarray:
        if self._is_deep:
            pixels = upright(decode_unchanged(self.path), self.turn)
            return pixels[..., [2, 1, 0, 3][: self.bands]] if self.bands > 2 else pixels[..., :1]
        image = open_upright(self.path, self.kind, page)[0]
        if self.dtype == np.uint8:
            image = image.convert("RGBA") if image.mode == "P" else image
            image = image.convert(("L", "LA", "RGB", "RGBA")[self.bands - 1])
        return np.array(image)


def open_upright(path: StrPath, kind: str, page: int = 0) -> tuple[Image.Image, bool]:
    """Decoded and turned as its EXIF tag says, and whether the file has 16 bits a channel."""
    with explaining_unreadable(path, kind), _opened(path) as image:
        image.seek(page)
        is_deep = _is_deep(image)
        return turned_upright(image), is_deep


def turned_upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also rewrites the other tags, and fails on mistyped ones."""
    image.load()  # Pillow turns a TIFF as it loads it.
    if (turn := orientation(image.getexif().get(ORIENTATION))) > 1:
        image, image.format = image.transpose(_TRANSPOSES[turn]), image.format
    return image


def decode_unchanged(path: StrPath) -> np.ndarray:
    """H×W×C as stored, in BGR order. Pillow keeps only the high byte of 16-bit colour."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise UserError(f"Cannot read the 16 bits of {path}. Save it as PNG.")
    return np.atleast_3d(pixels)


@contextmanager
def _opened(path: StrPath) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            require_size(path, *image.size)
            yield image
    except Image.DecompressionBombError as error:
        raise too_large(path) from error


def _loss(image: Image.Image) -> float:
    """JPEG rounds eight times a block's mean to the first step of its first table."""
    if tables := getattr(image, "quantization", None):
        return float(tables[min(tables)][0] / 16)
    return USUAL_LOSS if image.format in ("WEBP", "AVIF", "JPEG2000") else 0


def _is_deep(image: Image.Image) -> bool:
    tiles = getattr(image, "tile", [])
    if image.format == "PPM" and image.mode == "RGB" and tiles[0][0] != "raw":
        return tiles[0][3][-1] > 255  # the largest value, from the file's header
    is_deep_pgm = image.format == "PPM" and image.mode == "I"
    return is_deep_pgm or (";16" in f"{image.mode}{tiles}" and image.format != "BMP")

"""Images as instruments and GIS tools save them."""

from pathlib import Path

import cv2
import numpy as np
import rasterio

PLACE = dict(crs="EPSG:32633", transform=rasterio.Affine(10, 0, 500000, 0, -10, 4000000))


def geotiff(path, pixels, **profile):
    path, bands = Path(path), np.moveaxis(np.atleast_3d(pixels), -1, 0)
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = bands.shape
    profile |= dict(count=count, height=height, width=width, dtype=bands.dtype)
    with rasterio.open(path, "w", "GTiff", **PLACE | profile) as file:
        file.write(bands)
    return path


def spots(seed, size=(160, 192), bands=4, level=600, gain=1.0):
    """12-bit noise with 8-pixel squares that show in the last band alone, and their mask."""
    rng, mask = np.random.default_rng(seed), np.zeros(size, np.uint8)
    for top, left in rng.integers(np.subtract(size, 8), size=(mask.size // 4000 + 1, 2)):
        mask[top : top + 8, left : left + 8] = 1
    pixels = rng.normal(level, 60, (*size, bands))
    pixels[..., -1] += 700.0 * mask
    return (gain * pixels).clip(1, 4095).astype(np.uint16), mask


def write_spots(folder=Path(), count=2, **arguments):
    """A source, and a target and validation data of another look. Returns their options."""
    for number in range(count):
        for offset, role in enumerate(("source", "target", "val")):
            look = {} if role == "source" else dict(level=1100, gain=1.6)
            pixels, mask = spots(3 * number + offset, **arguments | look)
            geotiff(folder / role / f"{number}.tif", pixels, tiled=True)
            geotiff(folder / f"{role} masks" / f"{number}.tif", 255 * mask, compress="lzw")
    (folder / "classes.txt").write_text("background\nspot")
    names = dict(source_masks="source masks", val_masks="val masks", classes="classes.txt")
    return {k: folder / v for k, v in (names | {r: r for r in ("source", "target", "val")}).items()}


def video(path, frames):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()
    return path

"""Whether a mask lies where its image does."""

from typing import Any

import numpy as np

from mmuda.io.raster import Raster, explaining_unreadable
from mmuda.io.tiffs import Tiff

_WORLD_FILES = (".pgw", ".pngw", ".jgw", ".jpgw", ".wld")


def missing_turn(image: Raster, mask: Raster) -> int:
    """The image's EXIF orientation, if the mask's size shows that it was drawn without it."""
    is_sideways = image.turn > 4 and mask.turn == 1 and mask.size == image.size[::-1] != image.size
    return image.turn if is_sideways else 1


def doubtful_turn(image: Raster, mask: Raster) -> str | None:
    """A quarter turn of an oblong image is not doubtful, since the mask's size shows it."""
    turns = sorted((image.turn, mask.turn))
    is_shown_by_size = turns[0] == 1 and turns[1] > 4 and image.height != image.width
    if image.turn == mask.turn or is_shown_by_size:
        return None
    return (
        f"{image.path} has an EXIF rotation of {image.turn} and its mask {mask.path} of "
        f"{mask.turn}, where 1 is none, so the mask may fit in two ways. If it was drawn on the "
        "rotated image, save that with `mogrify -auto-orient`; if not, remove the tags with "
        "`exiftool -Orientation=`."
    )


def displacement(image: Raster, mask: Raster) -> str | None:
    """The problem, if the georeferences put a mask half a pixel or more away from its image."""
    if image.size != mask.size:
        return None
    own, theirs = _georeference(image), _georeference(mask)
    if "transform" not in own or "transform" not in theirs or own["transform"].is_degenerate:
        return None
    cure = "Warp the mask onto the image's grid with `rio warp MASK NEW --like IMAGE`."
    corners = np.array([(x, y, 1) for x in (0, mask.width) for y in (0, mask.height)]).T
    places = np.reshape(theirs["transform"], (3, 3)) @ corners
    if own["crs"] and theirs["crs"] and own["crs"] != theirs["crs"]:
        from rasterio.warp import transform

        try:
            places[:2] = transform(theirs["crs"], own["crs"], *places[:2])
        except Exception:  # GDAL's errors have no public class.
            return f"The mask {mask.path} has another coordinate system than {image.path}. {cure}"
    in_image = np.linalg.solve(np.reshape(own["transform"], (3, 3)), places)
    distance = np.linalg.norm(in_image - corners, axis=0).max()
    if distance < 0.5:
        return None
    return (
        f"By its georeference, the mask {mask.path} lies {distance:.4g} pixels away from "
        f"{image.path}. {cure}"
    )


def _georeference(raster: Raster) -> dict[str, Any]:
    """A TIFF's own, or that of the world file which a GIS saves beside a PNG or a JPEG."""
    if isinstance(raster, Tiff):
        return raster.georeference
    if not any(raster.path.with_suffix(ending).is_file() for ending in _WORLD_FILES):
        return {}
    import rasterio  # It is slow to import, and most runs need none of it.

    with (
        explaining_unreadable(raster.path, raster.kind),
        rasterio.open(raster.path.absolute()) as file,
    ):
        return {} if file.transform.is_identity else {"crs": file.crs, "transform": file.transform}

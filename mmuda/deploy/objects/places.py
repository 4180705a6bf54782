"""The size of a file's pixels, and the place of its objects on the Earth."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from mmuda.deploy.objects.measuring import Row, Spacing
from mmuda.io.raster import Raster
from mmuda.io.tiffs import Tiff

_WGS84, _GEOCENTRIC = "EPSG:4326", "EPSG:4978"
_TRUE_TO_SCALE = 0.01  # A map that is so close to the ground is measured in its own units.
_GDAL_CACHE = 64 * 2**20  # bytes
_SHAPES_AT_ONCE = 1000  # A transformation is slow to set up.


def is_on_earth(raster: Raster) -> bool:
    crs = isinstance(raster, Tiff) and raster.georeference.get("crs")
    return bool(crs and (crs.is_projected or crs.is_geographic))


def spacing_of(raster: Raster) -> Spacing | None:
    """In metres for a map, and in micrometres for a microscope's file."""
    if isinstance(raster, Tiff) and is_on_earth(raster):
        return Spacing(_on_the_ground(raster), "m")
    if not (isinstance(raster, Tiff) and raster.pixel_size):
        return None
    lengths = 1e6 * raster.pixel_size * np.array([_aspect(raster.path), 1])
    return Spacing(lengths[:: -1 if raster.turn > 4 else 1].tolist(), "um")


def add_positions(rows: Sequence[Row], raster: Tiff) -> None:
    """Give each object's row the longitude and latitude of its centroid."""
    centres = np.array([(row["centroid_x"], row["centroid_y"]) for row in rows]) + 0.5
    for row, place in zip(rows, _placed(raster, centres, _WGS84) if rows else (), strict=True):
        row["longitude"], row["latitude"] = place[:2].round(9).tolist()


def write_geojson(path: Path, labels: Path, rows: Sequence[Row], raster: Tiff) -> None:
    """Outline each object of the GeoTIFF `labels` in WGS 84, the one system that GeoJSON allows."""
    import rasterio.features
    import rasterio.warp

    polygons: list[list[Any]] = [[] for _ in rows]
    with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE), rasterio.open(labels, driver="GTiff") as file:
        # Parts that meet only in a corner must be polygons of their own to be valid.
        for shape, number in rasterio.features.shapes(rasterio.band(file, 1), connectivity=4):
            if number:
                polygons[int(number) - 1].append([np.array(ring) for ring in shape["coordinates"]])
    if "gcps" in raster.georeference:  # GDAL has then left the outlines in pixels.
        polygons = [
            [[_on_the_map(raster, ring) for ring in own] for own in parts] for parts in polygons
        ]
    shapes = [{"type": "MultiPolygon", "coordinates": parts} for parts in polygons]
    placed = (
        shape
        for start in range(0, len(shapes), _SHAPES_AT_ONCE)
        for shape in rasterio.warp.transform_geom(
            raster.georeference["crs"], _WGS84, shapes[start : start + _SHAPES_AT_ONCE], precision=9
        )
    )
    with path.open("w", encoding="ascii") as out:
        out.write('{"type": "FeatureCollection", "features": [')
        for row, shape in zip(rows, placed, strict=True):
            feature = {"type": "Feature", "properties": row, "geometry": shape}
            out.write("," * (row["object"] > 1) + "\n" + json.dumps(feature))
        out.write("\n]}\n")


def _on_the_ground(raster: Tiff) -> list[float]:
    """The sides of the middle pixel. Degrees and Web Mercator's metres vary with the latitude."""
    points = np.array(raster.size[::-1]) / 2 + [(0, 0), (0, 1), (1, 0)]
    middle, *others = _placed(raster, points, _GEOCENTRIC)
    lengths, crs = np.linalg.norm(others - middle, axis=1), raster.georeference["crs"]
    if crs.is_projected:
        middle, *others = _on_the_map(raster, points) * crs.linear_units_factor[1]
        stated = np.linalg.norm(others - middle, axis=1)
        lengths = stated if np.allclose(stated, lengths, _TRUE_TO_SCALE, 0) else lengths
    return lengths.tolist()


def _on_the_map(raster: Tiff, points: np.ndarray) -> np.ndarray:
    """N×2 points, from x and y in pixels from the image's corner to the file's own system."""
    from rasterio.transform import xy

    place = raster.georeference.get("transform") or raster.georeference["gcps"]
    return np.column_stack(xy(place, points[:, 1], points[:, 0], offset="ul"))


def _placed(raster: Tiff, points: np.ndarray, crs: str) -> np.ndarray:
    from rasterio.warp import transform

    x, y = _on_the_map(raster, points).T
    return np.column_stack(transform(raster.georeference["crs"], crs, x, y, np.zeros(len(x))))


def _aspect(path: Path) -> float:
    """A microscope's pixel's height over its width, which `Raster.pixel_size` is."""
    with tifffile.TiffFile(path) as file:
        if file.ome_metadata:
            found = dict(re.findall(r'PhysicalSize([XY])="([^"]*)"', file.ome_metadata))
            return float(found.get("Y", found["X"])) / float(found["X"])
        across, down = file.pages.first.resolution
        return across / down

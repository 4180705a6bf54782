"""Saving label images, outlines and the tables of objects."""

import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import tifffile

from mmuda.deploy.base import BasePredictor
from mmuda.deploy.objects.finding import PageObjects
from mmuda.deploy.objects.measuring import Measures, Row, Spacing
from mmuda.deploy.objects.places import add_positions, is_on_earth, spacing_of, write_geojson
from mmuda.deploy.objects.volumes import VolumeObjects
from mmuda.deploy.tables import SharedTable, page_names
from mmuda.io.images import write_png
from mmuda.io.outputs import Origin, OutputFolder
from mmuda.io.raster import Raster
from mmuda.io.tiffs import Tiff, write_geotiff
from mmuda.io.volume_writing import write_volume

OBJECTS, SUMMARY = "objects.csv", "summary.csv"


class ObjectWriter:
    """Writes into `objects/` of `folder`. The tables are written by `save_tables`."""

    def __init__(self, predictor: BasePredictor, folder: OutputFolder) -> None:
        self._predictor, self._folder = predictor, folder
        self._tables = (
            SharedTable(folder, OBJECTS, ("path", "object", "class", "area")),
            SharedTable(folder, SUMMARY, ("path", "class", "count", "area", "fraction")),
        )
        self._names, self._objects, self._summary = set[str](), list[Row](), list[Row]()

    def write(
        self,
        raster: Raster,
        name: str,
        masks: Sequence[Path],
        pages: Sequence[PageObjects],
        within: str = "",
    ) -> None:
        """The label images take the names and the form of `masks`. The tables list `name`.

        `within` is the folder of the one class that `masks` are of, if they are.
        """
        origin = self._folder.origin_of(raster.path)
        files = [Path("objects", *mask.parts[1:]) for mask in masks]
        if raster.grid:
            name = files[0].relative_to(Path("objects", within)).as_posix()
            return self._write_volume(files[0], name, raster, pages, origin)
        if len(files) < len(pages):
            self._write_stack(files[0], raster, pages, origin)
        else:
            for file, page in zip(files, pages, strict=True):
                self._write_image(file, raster, page, origin)
        rows = object_rows(name, raster, pages, self._predictor.classes)
        if isinstance(raster, Tiff) and is_on_earth(raster):
            with self._folder.writing(files[0].with_suffix(".geojson"), origin) as scratch:
                write_geojson(scratch, self._folder.folder / files[0], rows, raster)
        spacing, summary = spacing_of(raster), []
        for path, page in zip(page_names(name, len(pages)), pages, strict=True):
            summary += self.summary_rows(path, page.measures, page.counted, spacing)
        self.add_rows(name, rows, summary)

    def summary_rows(
        self, path: str, measures: Measures, counted: Sequence[int], spacing: Spacing | None
    ) -> list[Row]:
        rows = measures.summary(self._predictor.classes, counted, spacing)
        return [{"path": path, **row} for row in rows]

    def add_rows(self, name: str, objects: Sequence[Row], summary: Sequence[Row]) -> None:
        self._names.add(name)
        self._objects += objects
        self._summary += summary

    def save_tables(self) -> None:
        for table, rows in zip(self._tables, (self._objects, self._summary), strict=True):
            table.replace(self._names, rows)

    def _write_volume(
        self, file: Path, name: str, raster: Raster, pages: Sequence[PageObjects], origin: Origin
    ) -> None:
        """The tables list it by its mask's name, which for a DICOM series is not its file's."""
        assert raster.grid
        found = VolumeObjects(raster, pages)
        with self._folder.writing(file, origin) as scratch:
            write_volume(scratch, found.labels(), raster.grid, raster.path)
        summary = self.summary_rows(name, found.measures, pages[0].counted, found.spacing)
        self.add_rows(name, found.rows(name, self._predictor.classes), summary)

    def _write_image(self, file: Path, raster: Raster, page: PageObjects, origin: Origin) -> None:
        first = next(strips := page.labels())
        strips = chain([first], strips)
        fits_png = file.suffix == ".png" and first.dtype == np.uint16
        with self._folder.writing(file if fits_png else file.with_suffix(".tif"), origin) as path:
            if fits_png:
                write_png(path, np.concatenate([*strips]))
            elif isinstance(raster, Tiff):
                write_geotiff(path, strips, raster, nodata=0)
            else:
                tifffile.imwrite(path, np.concatenate([*strips]), compression="zlib")

    def _write_stack(
        self, file: Path, raster: Raster, pages: Sequence[PageObjects], origin: Origin
    ) -> None:
        """In 32 bits, since all pages must have one type."""
        is_big = 4 * raster.pages * math.prod(raster.size) > 2**32
        with (
            self._folder.writing(file, origin) as scratch,
            tifffile.TiffWriter(scratch, bigtiff=is_big) as stack,
        ):
            for page in pages:
                labels = np.concatenate([*page.labels()], dtype=np.int32)
                stack.write(labels, photometric="minisblack", compression="zlib", metadata=None)


def object_rows(
    name: str, raster: Raster, pages: Sequence[PageObjects], classes: Sequence[str]
) -> list[Row]:
    """The rows of `objects.csv` for a file whose pages have been measured."""
    spacing = spacing_of(raster)
    rows = [
        {"path": path, **row}
        for path, page in zip(page_names(name, len(pages)), pages, strict=True)
        for row in page.measures.objects(classes, spacing)
    ]
    if isinstance(raster, Tiff) and is_on_earth(raster):
        add_positions(rows, raster)
    return rows

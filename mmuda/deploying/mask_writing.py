"""Saving predicted masks in the form of their images, and overlays that show them."""

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import tifffile

from mmuda.deploying.pages import Page
from mmuda.deploying.predictor import Predictor
from mmuda.outputs import OutputFolder
from mmuda.reading.images import write_png
from mmuda.reading.masks import IGNORE
from mmuda.reading.palettes import overlay
from mmuda.reading.raster import MAX_PIXELS, Raster
from mmuda.reading.tiffs import Tiff, write_geotiff
from mmuda.reading.videos import Video

_OVERLAY_SIDE = 4096  # the most that the overlay of a scene that is read by window has


class MaskWriter:
    """Writes into `masks/` and `overlays/` of `folder`.

    Args:
        own_values: write each class as the value or colour that it had in the source's masks.
        advance: is told of the work done, in the units of `Predictor.work`.
    """

    def __init__(
        self,
        predictor: Predictor,
        folder: OutputFolder,
        own_values: bool,
        advance: Callable[[int], object],
    ) -> None:
        self._predictor, self._folder, self._advance = predictor, folder, advance
        trained = predictor.trained
        values = own_values and trained.meta.get("mask_values")
        self._table, self._nodata = _value_table(np.array(values or range(len(trained.classes))))

    @staticmethod
    def file_for(raster: Raster, name: Path) -> Path:
        """A TIFF for a stack, a GeoTIFF or a huge scene; a folder for a video; else a PNG."""
        if isinstance(raster, Video):
            return name.with_suffix("")
        is_scene = isinstance(raster, Tiff) and (raster.georeference or raster.nodata is not None)
        needs_tiff = is_scene or raster.pages > 1 or math.prod(raster.size) > MAX_PIXELS
        return name.with_suffix(".tif" if needs_tiff else ".png")

    def write(self, raster: Raster, pages: Iterable[Page], name: Path) -> None:
        file = self.file_for(raster, name)
        has_pages = raster.pages > 1 or isinstance(raster, Video)
        shown = (
            name.with_suffix("") / f"{number:06}.png" if has_pages else name.with_suffix(".png")
            for number in range(1, raster.pages + 1)
        )
        previews: list[tuple[Path, np.ndarray]] = []
        masks = (self._strips(*pair, previews) for pair in zip(pages, shown, strict=True))
        if isinstance(raster, Video):
            for number, strips in enumerate(masks, 1):
                self._write_png(Path("masks", file, f"{number:06}.png"), np.concatenate([*strips]))
                self._write_overlays(previews)
            return
        with self._folder.writing(Path("masks", file)) as scratch:
            if has_pages:
                self._write_stack(scratch, raster, masks, previews)
            elif file.suffix == ".tif":
                assert isinstance(raster, Tiff)
                write_geotiff(scratch, next(masks), raster, self._nodata)
            else:
                write_png(scratch, np.concatenate([*next(masks)]))
        self._write_overlays(previews)

    def _write_stack(
        self, path: Path, raster: Raster, masks: Iterable[Iterator[np.ndarray]], previews: list
    ) -> None:
        photometric = "rgb" if self._table.ndim == 2 else "minisblack"
        is_big = raster.pages * math.prod(raster.size) > 2**32
        with tifffile.TiffWriter(path, bigtiff=is_big) as file:
            for strips in masks:
                page = np.concatenate([*strips])
                file.write(page, photometric=photometric, compression="zlib", metadata=None)
                self._write_overlays(previews)

    def _strips(self, page: Page, name: Path, previews: list) -> Iterator[np.ndarray]:
        """The mask's values. When they end, the page's overlay is added to `previews`."""
        on_disk = page.stored is None and page.picture is None
        step = math.ceil(max(page.size) / _OVERLAY_SIDE) if on_disk else 1
        top, painted = 0, []
        for ids in self._predictor.strips(page):
            kept = np.s_[-top % step :: step, ::step]
            picture = page.shown(top, top + len(ids))[kept]
            painted.append(overlay(picture, ids[kept], self._predictor.trained.palette))
            top += len(ids)
            self._advance(self._predictor.work(page.size) * len(ids) // page.size[0])
            yield self._table[ids]
        previews.append((Path("overlays", name), np.concatenate(painted)))

    def _write_overlays(self, previews: list[tuple[Path, np.ndarray]]) -> None:
        while previews:
            self._write_png(*previews.pop())

    def _write_png(self, name: Path, pixels: np.ndarray) -> None:
        with self._folder.writing(name) as scratch:
            write_png(scratch, pixels)


def _value_table(values: np.ndarray) -> tuple[np.ndarray, int]:
    """What each class id is written as, and the value for no data: the highest that is free."""
    dtype = np.uint8 if values.max() <= IGNORE else np.uint16
    nodata = max(set(range(np.iinfo(dtype).max + 1)) - set(values.ravel().tolist()), default=IGNORE)
    table = np.full((IGNORE + 1, *values.shape[1:]), nodata, dtype)
    table[: len(values)] = values
    return table, nodata

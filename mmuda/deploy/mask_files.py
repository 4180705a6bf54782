"""Saving predicted masks in the form of their images, and overlays that show them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import tifffile

from mmuda.deploy.pages import Page, pages_of
from mmuda.deploy.predictor import Predictor
from mmuda.io.images import read_image, write_png
from mmuda.io.masks import IGNORE
from mmuda.io.output_names import InputFolder, Namer
from mmuda.io.outputs import UNKNOWN, Origin, OutputFolder
from mmuda.io.palettes import overlay
from mmuda.io.raster import MAX_PIXELS, Raster
from mmuda.io.tiffs import Tiff, write_geotiff
from mmuda.io.videos import Video
from mmuda.runs.guesses import GuessRecord
from mmuda.utils.errors import UserError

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
        self._guesses, trained = GuessRecord(folder.folder), predictor.trained
        values = own_values and trained.meta.get("mask_values")
        self._table, self._nodata = _value_table(np.array(values or range(len(trained.classes))))

    def names(
        self, inputs: Sequence[InputFolder], rasters: Mapping[Path, Raster]
    ) -> dict[Path, Path]:
        """For each input, a name under which it replaces no other input's files."""

        def files_of(file: Path, name: Path) -> list[str]:
            files = (*masks_for(rasters[file], name), *_overlays_for(rasters[file], name))
            return [own.as_posix() for own in files]

        folder = self._folder
        for file, name in (pair for own in inputs for pair in own.usual_names.items()):
            unclaimed = [own for own in files_of(file, name) if folder.owner(own) == UNKNOWN]
            for own in unclaimed if unclaimed and self._has_overlay(rasters[file], name) else ():
                folder.note(own, folder.origin_of(file))
        return Namer(files_of, folder.owner, folder.origin_of).names(inputs)

    def _has_overlay(self, raster: Raster, name: Path) -> bool:
        """Whether the overlay of that name is painted over this image, which shows whose it is."""
        with suppress(UserError):
            painted = read_image(self._folder.folder / _overlays_for(raster, name)[0])
            if painted.shape[:2] == raster.size:
                picture = next(pages_of(raster, self._predictor.spec.scaling)).shown()
                every_id = np.arange(IGNORE + 1)
                paints = overlay(np.zeros(3, np.uint8), every_id, self._predictor.trained.palette)
                digits = 256 ** np.arange(3)
                return bool(np.isin((painted - picture // 2) @ digits, paints @ digits).all())
        return False

    def write(self, raster: Raster, name: Path) -> None:
        files, origin = masks_for(raster, name), self._folder.origin_of(raster.path)
        pages = pages_of(raster, self._predictor.spec.scaling)
        previews: list[tuple[Path, np.ndarray]] = []
        shown = zip(pages, _overlays_for(raster, name), strict=True)
        masks = (self._strips(*pair, previews) for pair in shown)
        if isinstance(raster, Video):
            for file, strips in zip(files, masks, strict=True):
                self._write_png(file, np.concatenate([*strips]), origin)
                self._write_overlays(previews, origin)
            return
        with self._folder.writing(files[0], origin) as scratch:
            if raster.pages > 1:
                self._write_stack(scratch, raster, masks, previews)
            elif files[0].suffix == ".tif":
                assert isinstance(raster, Tiff)
                write_geotiff(scratch, next(masks), raster, self._nodata)
            else:
                write_png(scratch, np.concatenate([*next(masks)]))
        self._write_overlays(previews, origin)

    def _write_stack(
        self, path: Path, raster: Raster, masks: Iterable[Iterator[np.ndarray]], previews: list
    ) -> None:
        photometric = "rgb" if self._table.ndim == 2 else "minisblack"
        is_big = raster.pages * math.prod(raster.size) > 2**32
        with tifffile.TiffWriter(path, bigtiff=is_big) as file:
            for strips in masks:
                page = np.concatenate([*strips])
                file.write(page, photometric=photometric, compression="zlib", metadata=None)
                self._write_overlays(previews, self._folder.origin_of(raster.path))

    def _strips(self, page: Page, name: Path, previews: list) -> Iterator[np.ndarray]:
        """The mask's values. When they end, the page's overlay is added to `previews`."""
        on_disk = page.stored is None and page.picture is None
        step = math.ceil(max(page.size) / _OVERLAY_SIDE) if on_disk else 1
        top, painted = 0, []
        for ids in self._guesses.passing(page.raster.path, self._predictor.strips(page)):
            kept = np.s_[-top % step :: step, ::step]
            picture = page.shown(top, top + len(ids))[kept]
            painted.append(overlay(picture, ids[kept], self._predictor.trained.palette))
            top += len(ids)
            self._advance(self._predictor.work(page.size) * len(ids) // page.size[0])
            yield self._table[ids]
        previews.append((name, np.concatenate(painted)))

    def _write_overlays(self, previews: list[tuple[Path, np.ndarray]], origin: Origin) -> None:
        while previews:
            self._write_png(*previews.pop(), origin)

    def _write_png(self, name: Path, pixels: np.ndarray, origin: Origin) -> None:
        with self._folder.writing(name, origin) as scratch:
            write_png(scratch, pixels)


def masks_for(raster: Raster, name: Path) -> list[Path]:
    """A TIFF for a stack, a GeoTIFF or a huge scene; else a PNG for each image or frame."""
    if isinstance(raster, Video):
        return _one_for_each_page(raster, "masks" / name)
    is_scene = isinstance(raster, Tiff) and (
        raster.georeference or raster.has_gaps or raster.nodata is not None
    )
    needs_tiff = is_scene or raster.pages > 1 or math.prod(raster.size) > MAX_PIXELS
    return ["masks" / name.with_suffix(".tif" if needs_tiff else ".png")]


def _overlays_for(raster: Raster, name: Path) -> list[Path]:
    if raster.pages > 1 or isinstance(raster, Video):
        return _one_for_each_page(raster, "overlays" / name)
    return ["overlays" / name.with_suffix(".png")]


def _one_for_each_page(raster: Raster, name: Path) -> list[Path]:
    return [name.with_suffix("") / f"{number:06}.png" for number in range(1, raster.pages + 1)]


def _value_table(values: np.ndarray) -> tuple[np.ndarray, int]:
    """What each class id is written as, and the value for no data: the highest that is free."""
    dtype = np.uint8 if values.max() <= IGNORE else np.uint16
    nodata = max(set(range(np.iinfo(dtype).max + 1)) - set(values.ravel().tolist()), default=IGNORE)
    table = np.full((IGNORE + 1, *values.shape[1:]), nodata, dtype)
    table[: len(values)] = values
    return table, nodata

"""Saving predicted masks in the form of their images, and overlays that show them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
import tifffile
from PIL import Image

from mmuda.deploy.base import BasePredictor
from mmuda.deploy.objects.files import ObjectWriter
from mmuda.deploy.objects.finding import PageObjects
from mmuda.deploy.pages import Page, pages_of
from mmuda.deploy.tables import listed_name
from mmuda.files import explaining_full_disk, without_ending
from mmuda.io.images import read_image, write_png
from mmuda.io.masks import IGNORE
from mmuda.io.output_names import InputFolder, Namer
from mmuda.io.outputs import UNKNOWN, Origin, OutputFolder
from mmuda.io.overlays import outlined
from mmuda.io.palettes import overlay
from mmuda.io.raster import MAX_PIXELS, Raster
from mmuda.io.tiffs import Tiff, write_geotiff
from mmuda.io.videos import Video
from mmuda.io.volume_writing import volume_name, write_volume
from mmuda.runs.guesses import GuessRecord
from mmuda.utils.errors import UserError

_OVERLAY_SIDE = 4096  # the most that the overlay of a scene that is read by window has
_SPOOLED = 2**26  # bytes of strips that wait in memory for their objects; more go to the disk
_NO_DATA_COLOUR = (1, 2, 3)  # nearly black, and unlike any colour that a class is likely to have

_Predict = Callable[[Page], Iterator[np.ndarray]]  # gives strips of class ids


class MaskWriter:
    """Writes into `masks/` and `overlays/` of `folder`.

    Args:
        own_values: write each class as the value or colour that it had in the source's masks.
        advance: is told of the work done, in the units of `Predictor.work`.
        objects: if given, it writes each mask's objects.
    """

    def __init__(
        self,
        predictor: BasePredictor,
        folder: OutputFolder,
        own_values: bool,
        advance: Callable[[int], object],
        objects: ObjectWriter | None = None,
    ) -> None:
        self._predictor, self._folder, self._advance = predictor, folder, advance
        self._guesses, self._objects = GuessRecord(folder.folder), objects
        values = (own_values and predictor.mask_values) or range(len(predictor.classes))
        self._table, self._nodata = _value_table(np.array(values))
        self._colours = None if own_values else png_palette(predictor.palette)

    def names(
        self, inputs: Sequence[InputFolder], rasters: Mapping[Path, Raster]
    ) -> dict[Path, Path]:
        """For each input, a name under which it replaces no other input's files."""

        def files_of(file: Path, name: Path) -> list[str]:
            files = (*self.files_for(rasters[file], name), *overlays_for(rasters[file], name))
            return [own.as_posix() for own in files]

        folder = self._folder
        for file, name in (pair for own in inputs for pair in own.usual_names.items()):
            unclaimed = [own for own in files_of(file, name) if folder.owner(own) == UNKNOWN]
            for own in unclaimed if unclaimed and self._has_overlay(rasters[file], name) else ():
                folder.note(own, folder.origin_of(file))
        return Namer(files_of, folder.owner, folder.origin_of).names(inputs)

    def files_for(self, raster: Raster, name: Path) -> list[Path]:
        return masks_for(raster, name)

    def _has_overlay(self, raster: Raster, name: Path) -> bool:
        """Whether version 0.2, which recorded no inputs, painted that overlay over this image."""
        with suppress(UserError):
            painted = read_image(self._folder.folder / overlays_for(raster, name)[0])
            if painted.shape[:2] == raster.size:
                picture = next(pages_of(raster, self._predictor.spec.scaling)).shown()
                every_id = np.arange(IGNORE + 1)
                paints = overlay(np.zeros(3, np.uint8), every_id, self._predictor.palette)
                digits = 256 ** np.arange(3)
                return bool(np.isin((painted - picture // 2) @ digits, paints @ digits).all())
        return False

    def write(self, raster: Raster, name: Path) -> None:
        if not self._objects:
            return self._write_masks(raster, name, [self._predictor.strips] * raster.pages)
        with self._spool() as spool:
            pages = [PageObjects(self._predictor, spool) for _ in range(raster.pages)]
            self._write_masks(raster, name, [page.strips for page in pages])
            listed = listed_name(raster.path, name)
            self._objects.write(raster, listed, masks_for(raster, name), pages)

    @contextmanager
    def _spool(self) -> Iterator[IO[bytes]]:
        folder = str(self._folder.folder)
        with explaining_full_disk(folder), SpooledTemporaryFile(_SPOOLED, dir=folder) as spool:
            yield spool

    def _write_masks(self, raster: Raster, name: Path, predicts: Sequence[_Predict]) -> None:
        """`predicts` has a function for each page."""
        pages = pages_of(raster, self._predictor.spec.scaling)
        previews: list[tuple[Path, np.ndarray]] = []
        shown = zip(pages, predicts, overlays_for(raster, name), strict=True)
        masks = (self._strips(*each, previews) for each in shown)
        self._save(raster, masks_for(raster, name), masks, previews)

    def _save(
        self,
        raster: Raster,
        files: Sequence[Path],
        masks: Iterator[Iterator[np.ndarray]],
        previews: list,
    ) -> None:
        """`masks` gives the strips of each page."""
        origin = self._folder.origin_of(raster.path)
        if isinstance(raster, Video):
            for file, strips in zip(files, masks, strict=True):
                with self._folder.writing(file, origin) as scratch:
                    self._write_png(scratch, strips)
                self._write_overlays(previews, origin)
            return
        with self._folder.writing(files[0], origin) as scratch:
            if raster.grid:
                write_volume(
                    scratch, self._whole(raster, masks, previews), raster.grid, raster.path
                )
            elif raster.pages > 1:
                self._write_stack(scratch, raster, masks, previews)
            elif files[0].suffix == ".tif":
                assert isinstance(raster, Tiff)
                write_geotiff(scratch, next(masks), raster, self._nodata)
            else:
                self._write_png(scratch, next(masks))
        self._write_overlays(previews, origin)

    def _write_stack(
        self, path: Path, raster: Raster, masks: Iterable[Iterator[np.ndarray]], previews: list
    ) -> None:
        photometric = "rgb" if self._table.ndim == 2 else "minisblack"
        is_big = raster.pages * math.prod(raster.size) > 2**32
        with tifffile.TiffWriter(path, bigtiff=is_big) as file:
            for page in self._whole(raster, masks, previews):
                file.write(page, photometric=photometric, compression="zlib", metadata=None)

    def _whole(
        self, raster: Raster, masks: Iterable[Iterator[np.ndarray]], previews: list
    ) -> Iterator[np.ndarray]:
        """Each page's mask. Its overlay is written at once, so that none piles up."""
        for strips in masks:
            yield np.concatenate([*strips])
            self._write_overlays(previews, self._folder.origin_of(raster.path))

    def _strips(
        self, page: Page, predict: _Predict, name: Path, previews: list
    ) -> Iterator[np.ndarray]:
        """The mask's values. When they end, the page's overlay is added to `previews`."""
        on_disk = page.stored is None and page.picture is None
        step = math.ceil(max(page.size) / _OVERLAY_SIDE) if on_disk else 1
        top, pictures, masks = 0, [], []
        for ids in self._guesses.passing(page.raster.path, predict(page)):
            kept = np.s_[-top % step :: step, ::step]
            pictures.append(page.shown(top, top + len(ids))[kept].copy())
            masks.append(ids[kept].copy())  # A view would keep the whole strip alive.
            top += len(ids)
            self._advance(self._predictor.work(page.size) * len(ids) // page.size[0])
            yield self._table[ids]
        picture, ids = np.concatenate(pictures), np.concatenate(masks)
        del pictures, masks
        previews.append(
            (name, outlined(picture, ids, self._predictor.palette, self._predictor.classes))
        )

    def _write_overlays(self, previews: list[tuple[Path, np.ndarray]], origin: Origin) -> None:
        while previews:
            name, pixels = previews.pop()
            with self._folder.writing(name, origin) as scratch:
                write_png(scratch, pixels)

    def _write_png(self, path: Path, strips: Iterable[np.ndarray]) -> None:
        """Class ids get a palette, without which they would look black."""
        if self._colours is None:
            return write_png(path, np.concatenate([*strips]))
        mask = Image.fromarray(np.concatenate([*strips]))
        mask.putpalette(self._colours)
        mask.save(path, "png")


def masks_for(raster: Raster, name: Path) -> list[Path]:
    """A volume for a volume; a TIFF for a stack, a GeoTIFF or a huge scene; else PNG files."""
    if raster.grid:
        return ["masks" / volume_name(raster.path, name)]
    if isinstance(raster, Video):
        return _one_for_each_page(raster, "masks" / name)
    is_scene = isinstance(raster, Tiff) and (
        raster.georeference or raster.has_gaps or raster.nodata is not None
    )
    needs_tiff = is_scene or raster.pages > 1 or math.prod(raster.size) > MAX_PIXELS
    return ["masks" / name.with_suffix(".tif" if needs_tiff else ".png")]


def overlays_for(raster: Raster, name: Path) -> list[Path]:
    if raster.pages > 1 or isinstance(raster, Video):
        return _one_for_each_page(raster, "overlays" / name)
    return ["overlays" / name.with_suffix(".png")]


def _one_for_each_page(raster: Raster, name: Path) -> list[Path]:
    return [without_ending(name) / f"{number:06}.png" for number in range(1, raster.pages + 1)]


def png_palette(palette: Sequence[Sequence[int]]) -> bytes:
    colours = np.full((IGNORE + 1, 3), _NO_DATA_COLOUR, np.uint8)
    colours[: len(palette)] = palette
    return colours.tobytes()


def _value_table(values: np.ndarray) -> tuple[np.ndarray, int]:
    """What each class id is written as, and the value for no data: the highest that is free."""
    dtype = np.uint8 if values.max() <= IGNORE else np.uint16
    nodata = max(set(range(np.iinfo(dtype).max + 1)) - set(values.ravel().tolist()), default=IGNORE)
    table = np.full((IGNORE + 1, *values.shape[1:]), nodata, dtype)
    table[: len(values)] = values
    return table, nodata

"""Saving a mask for each class, where a model's classes overlap."""

from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmuda.deploy.mask_files import MaskWriter, masks_for, overlays_for, png_palette
from mmuda.deploy.objects.finding import PageObjects, add_layers
from mmuda.deploy.pages import pages_of
from mmuda.deploy.tables import listed_name
from mmuda.io.class_folders import folder_names
from mmuda.io.drawn import background_id
from mmuda.io.masks import IGNORE
from mmuda.io.raster import Raster
from mmuda.io.shapes import Shapes


class LayerWriter(MaskWriter):
    """Writes `masks/CLASS/`, with 1 on the class's pixels. An overlay shows the smaller on top."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        names = folder_names(self._predictor.classes)
        self._folders = {index: names[index] for index in self._predictor.layered_classes}

    def files_for(self, raster: Raster, name: Path) -> list[Path]:
        return [file for own in self._folders.values() for file in masks_for(raster, own / name)]

    def write(self, raster: Raster, name: Path) -> None:
        predictor, origin = self._predictor, self._folder.origin_of(raster.path)
        with self._spool() as spool:
            pages, previews = [], list[tuple[Path, np.ndarray]]()
            shown = overlays_for(raster, name)
            for page, overlay in zip(pages_of(raster, predictor.spec.scaling), shown, strict=True):
                pages.append({i: PageObjects(predictor, spool, i) for i in self._folders})
                adding = partial(add_layers, predictor, pages[-1])
                deque(self._strips(page, adding, overlay, previews), maxlen=0)
                deque(self._guesses.passing(raster.path, self._summed(pages[-1])), maxlen=0)
                self._write_overlays(previews, origin)
            for index, folder in self._folders.items():
                files, own = masks_for(raster, folder / name), [page[index] for page in pages]
                self._colours = png_palette([(0, 0, 0), predictor.palette[index]])
                self._save(raster, files, (_binary(page, index) for page in own), [])
                if self._objects and index in predictor.object_classes:
                    self._objects.write(raster, listed_name(raster.path, name), files, own, folder)

    def _summed(self, layers: Mapping[int, PageObjects]) -> Iterator[np.ndarray]:
        """What `Shapes.summed` gives when these masks come back as labels."""
        background = background_id(self._predictor.classes, self._folders.values())
        for strips in zip(*(_binary(page, i) for i, page in layers.items()), strict=True):
            planes = {index: own == 1 for index, own in zip(layers, strips, strict=True)}
            yield Shapes.of_layers(planes, background).summed()


def _binary(page: PageObjects, index: int) -> Iterator[np.ndarray]:
    return (np.where(ids == IGNORE, ids, ids == index) for ids, *_ in page.kept())

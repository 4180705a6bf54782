"""The target images, or pieces of them, that a user has labelled for training."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmseg.datasets import BaseSegDataset

from mmuda.datasets.pieces import Piece, named_files, pieces_named
from mmuda.datasets.scenes import SceneCache, region_in, regions_of
from mmuda.datasets.varying import ZOOMS
from mmuda.files import PREDICTED, SUGGESTED
from mmuda.io.drawn import background_id
from mmuda.io.listing import ENDINGS
from mmuda.io.mask_sets import (
    Mask,
    MaskSet,
    classes_of_run,
    cure_for_unmasked,
    find_masks,
    images_beside,
    undrawn_among,
)
from mmuda.io.masks import IGNORE, MaskFormat
from mmuda.io.palettes import palette_for
from mmuda.io.placement import displacement, doubtful_turn
from mmuda.io.rasters import open_raster, pages_to_use
from mmuda.io.scaling import Scaling
from mmuda.io.slice_labels import Slice, labelled_slices
from mmuda.registry import DATASETS
from mmuda.utils.errors import UserError, counted, some

_IF_EMPTY = "If they have been looked at and are empty, pass --undrawn-is-empty."


@DATASETS.register_module()
class LabelledTarget(BaseSegDataset):
    """The arguments are those of `MaskFolders`, but for these.

    Args:
        images: the target's folders. Images with no mask are left out.
        masks: folders or files. Where several have a mask of one image, the last counts.
        undrawn_left_out: the numbers of those `masks`, from 0, whose images with nothing drawn on
            them are unlabelled. In the others, such images are all background.
    """

    def __init__(
        self,
        images: Sequence[str],
        masks: Sequence[str],
        classes_from: str,
        classes: Sequence[str],
        ignore: Sequence[int] = (),
        scaling: Mapping[str, Any] | None = None,
        regions: tuple[int, int] | None = None,
        mask_pattern: str | None = None,
        mask_threshold: float | None = None,
        data_root: str | None = None,
        undrawn_left_out: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        listed = classes_of_run(Path(classes_from), classes)
        self._rules = (listed, ignore, mask_pattern, mask_threshold)
        folders = [*map(Path, images)]
        # The masks may lie among the target's images.
        kept = [
            {folder / image for image in images_beside(folder, Path(place), ENDINGS, mask_pattern)}
            for folder in folders
            for place in masks
        ]
        self._files = {
            name: file
            for name, file in named_files(folders).items()
            if sum(file in own for own in kept) >= len(masks)
        }
        self._scaling = None if scaling is None else Scaling(**scaling)
        self._regions, self._scenes = regions, SceneCache()
        self.notes: list[str] = []
        self.doubts: list[str] = []
        self._by_piece: dict[Piece, Mask] = {}
        self._background = background_id(classes, ())
        for number, place in enumerate(map(Path, masks)):
            self._by_piece |= self._labelled_in(place, number in undrawn_left_out)
        steps = {step["type"] for step in kwargs.get("pipeline", ())}
        crops = [mask.path for piece, mask in self._by_piece.items() if piece.window]
        if crops and steps & {"Resize", *ZOOMS}:
            raise UserError(f"{crops[0]} labels a crop, so the run needs tiles. Give --tile.")
        self.labelled_masks = list(self._by_piece.values())
        palette = listed.colours or palette_for(classes)
        super().__init__(
            metainfo=dict(classes=tuple(classes), palette=palette), serialize_data=False, **kwargs
        )

    def load_data_list(self) -> list[dict]:
        return [
            dict(img_path=str(piece.file), seg_fields=[], mask_number=number, **place)
            for number, piece in enumerate(self._by_piece)
            for place in self._places(piece)
        ]

    def get_data_info(self, idx: int) -> dict:
        info = super().get_data_info(idx)
        mask = self.labelled_masks[info["mask_number"]]
        info.update(seg_map_path=str(mask.path), mask_format=mask.format, scenes=self._scenes)
        return info | ({"scaling": self._scaling} if self._scaling else {})

    def _places(self, piece: Piece) -> Iterator[dict[str, Any]]:
        """`piece` says what the mask covers, and `page` and `window` what the sample is."""
        raster = open_raster(piece.file)
        top, left, *size = piece.window or (0, 0, *raster.size)
        region = region_in(raster, self._regions, self._scaling) if self._regions else size
        for page in pages_to_use(piece.file) if piece.page is None else [piece.page]:
            for y, x, height, width in regions_of(size, region):
                window = (top + y, left + x, height, width) if self._regions else piece.window
                yield dict(page=page, window=window, piece=piece)

    def _labelled_in(self, place: Path, leaves_undrawn_out: bool) -> dict[Piece, Mask]:
        pieces = {name: Piece(file) for name, file in self._files.items()}
        found = self._paired(pieces, place)
        stems = {re.sub(r"^[0-9a-f]{8}-|\.\w{3,4}$", "", spare.name) for spare in found.spare}
        if parts := pieces_named(stems, self._files):
            pieces |= parts
            found = self._paired(pieces, place)
        if not (found.masks or found.conflicts):
            raise UserError(
                f"No mask in {place} belongs to a target image. {cure_for_unmasked(place, found)}"
            )
        misfits = (_misfit(pieces[name], mask) for name, mask in found.masks.items())
        if problems := [*found.conflicts, *filter(None, misfits)]:
            raise UserError(f"In {place}: {' '.join(problems[:5])}")
        self.notes += found.notes
        self.doubts += found.doubts
        for name, mask in found.masks.items():
            if isinstance(mask.format, MaskFormat) and not pieces[name].window:
                pair = open_raster(pieces[name].file), open_raster(mask.path, "mask")
                self.doubts += filter(None, [displacement(*pair)])
                if not _began_as_guess(mask):
                    self.doubts += filter(None, [doubtful_turn(*pair)])
        if found.spare:
            self.notes.append(
                f"In {place}, the mask {some(found.spare, 3)} has no target image, and is not used."
            )
        undrawn = undrawn_among(found.masks, place) if leaves_undrawn_out else []
        if undrawn and len(undrawn) == len(found.masks):
            raise UserError(f"In {place}, nothing is drawn on any target image. {_IF_EMPTY}")
        if undrawn:
            self.notes.append(
                f"In {place}, nothing is drawn on {len(undrawn)} of {len(found.masks)} images "
                f"({some(undrawn, 3)}), so they stay unlabelled. {_IF_EMPTY}"
            )
        left_out = set(undrawn)
        labelled = {pieces[name]: own for name, own in found.masks.items() if name not in left_out}
        return self._by_slice(labelled, place, leaves_undrawn_out)

    def _by_slice(
        self, labelled: Mapping[Piece, Mask], place: Path, leaves_undrawn_out: bool
    ) -> dict[Piece, Mask]:
        """Each labelled slice of a volume is a piece, so that later rounds can add others."""
        found, undrawn = {}, 0
        for piece, mask in labelled.items():
            raster = open_raster(piece.file)
            if not (raster.grid and raster.pages > 1 and piece.page is None):
                found[piece] = mask
                continue
            pages = labelled_slices(
                mask, raster, self._background if leaves_undrawn_out else IGNORE
            )
            found |= {piece._replace(page=p): Mask(mask.path, Slice(mask.format, p)) for p in pages}
            undrawn += raster.pages - len(pages)
        if not found:
            raise UserError(f"In {place}, nothing is drawn on any slice. {_IF_EMPTY}")
        if undrawn and leaves_undrawn_out:
            self.notes.append(
                f"In {place}, nothing is drawn on {counted(undrawn, 'slice')}, and such slices "
                f"stay unlabelled. {_IF_EMPTY}"
            )
        return found

    def _paired(self, pieces: Mapping[Path, Piece], place: Path) -> MaskSet:
        def size_of(name: Path) -> tuple[int, int]:
            file, _, window = pieces[name]
            return window[2:] if window else open_raster(file).size

        own = {name: piece.file for name, piece in pieces.items() if piece == Piece(piece.file)}
        return find_masks(Path(), list(pieces), place, *self._rules, size_of, own)


def _began_as_guess(mask: Mask) -> bool:
    """The masks in a folder of `suggest` or `predict` are upright, and have no EXIF tag."""
    marks = (folder / name for folder in mask.path.parents for name in (SUGGESTED, PREDICTED))
    return any(map(Path.is_file, marks))


def _misfit(piece: Piece, mask: Mask) -> str | None:
    raster = open_raster(piece.file)
    if piece.page is None and (problem := mask.other_page_count(raster)):
        return problem
    top, left, height, width = piece.window or (0, 0, *raster.size)
    is_inside = 0 < height <= raster.height - top and 0 < width <= raster.width - left
    if not (is_inside and 0 <= (piece.page or 0) < raster.pages):
        return f"{mask.path} is named for a place that {piece.file} does not have."
    return None

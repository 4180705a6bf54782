"""mIoU of a folder of predicted masks against a folder of labels."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmuda.datasets import label_sets
from mmuda.evaluation.confusion import confusion_matrix, iou_scores, volume_scores
from mmuda.evaluation.layer_scores import counts_of_layers, predicted_layers
from mmuda.files import StrPath, list_files
from mmuda.io.arrays import ARRAY_ENDINGS
from mmuda.io.classes_file import doubt_of_spellings, doubt_of_title
from mmuda.io.mask_sets import Mask, MaskSet, class_list, find_masks
from mmuda.io.masks import IGNORE, MaskFormat, read_values
from mmuda.io.pairing import MASK_ENDINGS, pair_up
from mmuda.io.rasters import open_raster
from mmuda.io.shapes import read_shapes
from mmuda.io.unread import note_on_unread
from mmuda.planner.data.reading import warning_of_overlap
from mmuda.planner.data.shape_counts import ShapeCounts
from mmuda.utils.errors import UserError, some

_PRESETS = {
    "cityscapes": (label_sets.CITYSCAPES, label_sets.CITYSCAPES_MASKS),
    "camvid": (label_sets.CAMVID, dict.fromkeys(MASK_ENDINGS, label_sets.CAMVID_IDS)),
}


def score(
    predictions: StrPath,
    labels: StrPath,
    classes: StrPath,
    ignore: Sequence[int] = (),
    *,
    mask_pattern: str | None = None,
    mask_threshold: float | None = None,
) -> dict[str, Any]:
    """IoU and Dice of masks paired by relative path, whatever their extensions.

    Args:
        predictions: masks of class ids or, where classes overlap, a folder of masks for each.
        labels: a folder of masks, a COCO file, or a table of run-length codes.
        classes: a classes file, or `cityscapes` or `camvid` for those labels as downloaded.
        ignore: label values to leave out.
        mask_pattern: the labels' names, as for `adapt`.
        mask_threshold: label values above this are the second class.

    Returns:
        The scores in percent, under the keys that `metrics` has in `results.json`.

    Raises:
        UserError: if a mask has no partner, another size, or a value that is no class.

    Examples:
        >>> mmuda.score("predicted/masks", "val/masks", "classes.txt")["mIoU"]
    """
    folder, labels, classes = Path(predictions), Path(labels), Path(classes)
    guesses, listed = _masks_in(folder, MASK_ENDINGS), None
    layers: dict[int, Path] = {}
    if not classes.is_file() and (preset := _PRESETS.get(str(classes).lower())):
        names, found = list(preset[0]), _preset_masks(guesses, labels, preset[1], ignore)
    else:
        listed = class_list(classes, labels, ignore)
        if not labels.is_file():
            _masks_in(labels, (*MASK_ENDINGS, *ARRAY_ENDINGS, ".json", ".txt"))
        if layers := predicted_layers(folder, listed.names):
            guesses = _masks_in(folder := layers[min(layers)], MASK_ENDINGS)
        names, found = (
            listed.names,
            find_masks(folder, guesses, labels, listed, ignore, mask_pattern, mask_threshold),
        )
    unpaired = found.conflicts + [
        f"{len(files)} in {here} have no partner in {there}: {some(sorted(files), 3)}"
        for files, here, there in ((found.spare, labels, folder), (found.unmasked, folder, labels))
        if files
    ]
    if unpaired:
        raise UserError("\n  ".join(["Masks are paired by relative path, and", *unpaired]))
    if doubts := [*filter(None, [doubt_of_spellings(names)]), *found.doubts]:
        raise UserError("\n  ".join(doubts[:5]))
    confusion = np.zeros([len(names) + bool(layers)] * 2, np.int64)
    volumes, shapes = {}, list[ShapeCounts]()
    for guess, mask in found.masks.items():
        raster, origin = (
            open_raster(folder / guess, "mask"),
            f"{folder / guess} against {mask.path}",
        )
        if problem := mask.other_page_count(raster):
            raise UserError(problem)
        own = np.zeros_like(confusion)
        for page in range(raster.pages):
            if layers:
                files = {index: place / guess for index, place in layers.items()}
                own += counts_of_layers(files, mask, page, len(names))
                continue
            true = read_shapes(mask.format, mask.path, page)
            shapes.append(ShapeCounts.of(true, len(names)))
            predicted, truth = read_values(raster.path, page), true.ids
            if raster.nodata not in (None, *range(len(names))) and predicted.shape == truth.shape:
                truth[predicted == raster.nodata] = IGNORE  # The image had no data there.
            own += confusion_matrix(predicted, truth, len(names), origin)
        confusion += own
        if raster.grid:
            volumes[str(raster.path)] = own
    if lost := warning_of_overlap(ShapeCounts.total(shapes), names, str(labels)):
        print(f"Warning: {lost}", file=sys.stderr)
    amounts = (confusion.sum(0) + confusion.sum(1)).tolist()[: len(names)]
    if listed and listed.may_have_title and (doubt := doubt_of_title(names, amounts)):
        raise UserError(doubt)
    return iou_scores(confusion, names) | volume_scores(volumes, names)


def _preset_masks(
    guesses: Sequence[Path], folder: Path, formats: dict[str, MaskFormat], ignore: Sequence[int]
) -> MaskSet:
    """Of an image's several label files, that with the earliest ending in `formats` is used."""
    files, chosen = _masks_in(folder, tuple(formats)), {}
    for ending, form in reversed(formats.items()):
        form = replace(form, values={**form.values, **{v: IGNORE for v in ignore if 0 <= v < 256}})
        for file in files:
            if file.name.lower().endswith(ending.lower()):
                chosen[file.as_posix()[: -len(ending)]] = file, form
    forms = dict(chosen.values())
    pairing = pair_up(guesses, forms)
    masks = {guess: Mask(folder / file, forms[file]) for guess, file in pairing.masks.items()}
    return MaskSet(masks, pairing.unmasked, pairing.spare, pairing.conflicts)


def _masks_in(folder: Path, endings: tuple[str, ...]) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder that holds the masks.")
    if files := list_files(folder, endings):
        return files
    problem = f"{folder} has no masks: no file name ends in {some(endings, 9)}."
    raise UserError(f"{problem} {note_on_unread(folder)}".strip())

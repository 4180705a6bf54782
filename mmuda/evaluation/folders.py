"""mIoU of a folder of predicted masks against a folder of labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmuda.datasets import label_sets
from mmuda.datasets.classes_file import read_classes
from mmuda.datasets.masks import IGNORE, MaskFormat, read_values
from mmuda.errors import UserError, some
from mmuda.evaluation.confusion import confusion_matrix, iou_scores
from mmuda.files import StrPath, list_files

# JPEG is listed so that such a mask is refused by name, not reported as missing.
_ENDINGS = (".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".jpg", ".jpeg")

_Labels = dict[str, tuple[Path, MaskFormat]]


def score(
    predictions: StrPath, labels: StrPath, classes: StrPath, ignore: Sequence[int] = ()
) -> dict[str, Any]:
    """`mIoU` and `per_class` of masks paired by relative path, whatever their extensions.

    Args:
        predictions: masks of class ids.
        classes: a classes file, or `cityscapes` or `camvid` for those labels as downloaded.
        ignore: label values to leave out.
    """
    if outside := [value for value in ignore if not 0 <= value < 2**16]:
        raise UserError(f"--ignore takes mask values from 0 to 65535, not {some(outside)}.")
    names, truths = _labels(Path(labels), Path(classes), ignore)
    guesses = _by_stem(Path(predictions), (label_sets.CITYSCAPES_IMAGE_ENDING, *_ENDINGS))
    unpaired = [
        f"{len(stems)} in {here} have no partner in {there}: {some(sorted(stems), 3)}"
        for stems, here, there in (
            (truths.keys() - guesses.keys(), labels, predictions),
            (guesses.keys() - truths.keys(), predictions, labels),
        )
        if stems
    ]
    if unpaired:
        raise UserError("\n  ".join(["Masks are paired by relative path, and", *unpaired]))
    confusion = np.zeros((len(names), len(names)), np.int64)
    for stem, (path, mask_format) in truths.items():
        predicted, origin = read_values(guesses[stem]), f"{guesses[stem]} against {path}"
        confusion += confusion_matrix(predicted, mask_format.read(path), len(names), origin)
    return iou_scores(confusion, names)


def _labels(folder: Path, classes: Path, ignore: Sequence[int]) -> tuple[list[str], _Labels]:
    """The class names, and each label file with its format."""
    preset = None if classes.is_file() else str(classes).lower()

    def ignoring(mask_format: MaskFormat) -> MaskFormat:
        return replace(mask_format, values={**mask_format.values, **dict.fromkeys(ignore, IGNORE)})

    if preset == "cityscapes":
        return list(label_sets.CITYSCAPES), _cityscapes_labels(
            folder, {ending: ignoring(form) for ending, form in label_sets.CITYSCAPES_MASKS.items()}
        )
    files = _by_stem(folder, (label_sets.CITYSCAPES_IMAGE_ENDING, *_ENDINGS))
    if preset == "camvid":
        names, mask_format = list(label_sets.CAMVID), ignoring(label_sets.CAMVID_IDS)
    else:
        class_list = read_classes(classes)
        names = class_list.names
        if not (class_list.values or class_list.colours or IGNORE in ignore) and all(
            np.isin(read_values(path), (0, IGNORE, *ignore)).all() for path in files.values()
        ):
            # 255 is the masks' only foreground, so it cannot mean "ignore".
            if len(names) > 2:
                raise UserError(
                    f"The masks in {folder} hold only 0 and 255, but {classes} has {len(names)} "
                    "classes. Write each class's value after its name, or pass --ignore 255."
                )
            class_list = replace(class_list, values=[0, IGNORE])
        mask_format = class_list.mask_format(ignore)
    return names, {stem: (path, mask_format) for stem, path in files.items()}


def _cityscapes_labels(folder: Path, formats: Mapping[str, MaskFormat]) -> _Labels:
    labels: _Labels = {}
    for file in _masks_in(folder, tuple(formats)):  # sorted, so labelIds comes first
        ending = _ending(file, tuple(formats))
        labels.setdefault(file.as_posix()[: -len(ending)], (folder / file, formats[ending]))
    return labels


def _by_stem(folder: Path, endings: tuple[str, ...]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for file in _masks_in(folder, endings):
        stem = file.as_posix()[: -len(_ending(file, endings))]
        if stem in files:
            raise UserError(f"{files[stem]} and {folder / file} are one image's masks. Keep one.")
        files[stem] = folder / file
    return files


def _masks_in(folder: Path, endings: tuple[str, ...]) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder that holds the masks.")
    if files := list_files(folder, endings):
        return files
    raise UserError(f"{folder} has no masks: no file name ends in {some(endings, 9)}.")


def _ending(file: Path, endings: tuple[str, ...]) -> str:
    return next(ending for ending in endings if file.name.lower().endswith(ending.lower()))

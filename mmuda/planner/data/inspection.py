"""The mistakes that a survey of the data shows."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from mmuda.files import VIDEO_ENDINGS, list_files
from mmuda.io.names import is_background, spelling_key, splits_in
from mmuda.io.pairing import is_named_as_mask
from mmuda.io.rasters import MAX_VIDEO_FRAMES
from mmuda.io.unread import note_on_unread
from mmuda.io.videos import Video
from mmuda.planner.data.findings import Findings
from mmuda.planner.data.survey import Seen
from mmuda.utils.errors import some

_MASK_COLOURS = 32  # So many cover nearly all of a mask, even of one saved as JPEG.
_IMAGE_FOLDERS = {"images", "imgs", "image", "img", "jpegimages", "imagestr"}
_LABEL_FOLDERS = {"label", "labels", "labelstr", "mask", "masks", "annotations", "gt"}
_LABEL_FOLDERS |= {"groundtruth", "segmentationclass"}


def inspect(seen: Mapping[str, Sequence[Sequence[Seen]]], findings: Findings) -> None:
    """Add to the problems and warnings. `seen` has each role's folders."""
    samples = {role: [s for folder in folders for s in folder] for role, folders in seen.items()}
    for role, own in samples.items():
        findings.problems += [problem for sample in own for problem in sample.problems]
        _inspect_classes(role, own, findings)
        findings.warnings += _on_videos(own)
        for folder in seen[role] if role != "labelled_target" else ():
            findings.warnings += _on_strays(folder)
    findings.problems = list(dict.fromkeys(findings.problems))
    findings.warnings = list(dict.fromkeys(findings.warnings))


def doubt_of_fourth_band(
    seen: Mapping[str, Sequence[Sequence[Seen]]], findings: Findings
) -> Iterator[str]:
    """If it would be dropped from a folder where most images have data in it."""
    for role, folders in seen.items():
        for folder, scaling in zip(folders, findings.profile.domains[role].scalings, strict=False):
            soft = [s.path for s in folder if s.has_soft_alpha and s.raster and s.raster.bands == 4]
            if 2 * len(soft) >= len(folder) > 0 and scaling.stored_bands < 4:
                yield (
                    f"The fourth band of images such as {soft[0]} seems to hold data, but other "
                    "images lack it. Give every image that band, or drop it with --bands 1,2,3."
                )
                return


def doubt_of_masks_as_images(folders: Sequence[Sequence[Seen]]) -> Iterator[str]:
    """If files among the target's images are named like masks, and look like them."""
    for samples in filter(None, folders):
        folder = Path(os.path.commonpath([Path(s.path).absolute().parent for s in samples]))
        masks = set[Path]()
        for sample in samples:
            file = Path(sample.path).absolute().relative_to(folder)
            is_named = is_named_as_mask(file) or _LABEL_FOLDERS & {
                *map(spelling_key, file.parent.parts)
            }
            if is_named and sample.pixels is not None and _has_few_colours(sample.pixels):
                masks.add(file)
        if masks:
            yield (
                f"In {folder}, {some(sorted(masks), 3)} seems to be a mask, but would be trained "
                "on as a target image. Give a --target that holds images alone or, if it is one, "
                "rename it."
            )


def wrong_folder(folder: Path, classes: Sequence[str]) -> str | None:
    """The problem, if the sub-folders that would be classes look like something else."""
    keys = {spelling_key(name): name for name in classes}
    images, masks = (sorted(keys.keys() & kind) for kind in (_IMAGE_FOLDERS, _LABEL_FOLDERS))
    if images and masks and len(classes) <= 4:
        return (
            f"The sub-folders {some(classes)} of {folder} would be taken as classes, so "
            f"--source-masks seems to be missing. To segment, give --source "
            f"{folder / keys[images[0]]} --source-masks {folder / keys[masks[0]]}."
        )
    splits = [splits_in(name) for name in classes]
    if all(splits) and len(set().union(*splits)) > 1:
        training = next((name for name in classes if "train" in splits_in(name)), classes[0])
        return (
            f"The sub-folders {some(classes)} of {folder} look like splits, and not like classes. "
            f"Give --source {folder / training}; if they are classes, rename them."
        )
    return None


def _inspect_classes(role: str, samples: Sequence[Seen], findings: Findings) -> None:
    classes, totals = findings.classes, Counter[int]()
    for sample in samples:
        totals.update(sample.counts)
        if unknown := [index for index in sample.counts if index >= len(classes) > 0]:
            findings.problems.append(
                f"The mask of {sample.path} has the value {some(unknown)}, but there are only "
                f"{len(classes)} classes. Check the data set's classes."
            )
    if not (totals and classes):
        return
    absent = [name for index, name in enumerate(classes) if not totals[index]]
    if role != "source":
        if len(absent) == len(classes):
            findings.problems.append(
                f"No pixel of the {role.replace('_', ' ')} is labelled. Check its masks."
            )
        return
    if len(classes) - len(absent) < 2:
        present = some(name for name in classes if name not in absent) or "none"
        findings.problems.append(
            f"The source needs two classes or more, and has {present}. Add some."
        )
    if absent:
        header = f" If {classes[0]!r} is a header, remove it: it shifts every name by one."
        may_be_shifted = absent == classes[-1:] and not is_background(classes[0])
        findings.warnings.append(
            f"The class {some(absent, 20)} never occurs in the source, and cannot be learnt. "
            "Check its mask value, or add images that have it." + header * may_be_shifted
        )


def _on_videos(samples: Sequence[Seen]) -> Iterator[str]:
    rasters = {sample.path: sample.raster for sample in samples if sample.raster}
    for path, raster in rasters.items():
        if isinstance(raster, Video) and raster.pages > MAX_VIDEO_FRAMES:
            yield f"Of the {raster.pages} frames of {path}, {MAX_VIDEO_FRAMES} are used."


def _on_strays(samples: Sequence[Seen]) -> Iterator[str]:
    if not (samples and os.path.isfile(samples[0].path)):
        return
    paths = dict.fromkeys(Path(sample.path) for sample in samples)
    folder = Path(os.path.commonpath([path.parent for path in paths]))
    yield from filter(None, [note_on_unread(folder)])
    files = list_files(folder, VIDEO_ENDINGS)
    if unread := [file for file in files if folder / file not in paths]:
        yield f"In {folder}, {some(unread, 3)} is not read. Save it as PNG, JPEG or TIFF."


def _has_few_colours(pixels: np.ndarray) -> bool:
    counts = np.unique(pixels.reshape(len(pixels), -1), axis=0, return_counts=True)[1]
    return bool(np.sort(counts)[-_MASK_COLOURS:].sum() >= 0.99 * len(pixels))

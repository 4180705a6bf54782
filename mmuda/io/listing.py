"""The images in a folder, where one image may have many files."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from mmuda.files import (
    ALL_IMAGE_ENDINGS,
    DICOM_ENDINGS,
    VIDEO_ENDINGS,
    VOLUME_ENDINGS,
    list_images,
)
from mmuda.io.dicom import is_dicom, series_of
from mmuda.io.nnunet import channel_files

STILL_ENDINGS = (*ALL_IMAGE_ENDINGS, *VOLUME_ENDINGS, *DICOM_ENDINGS)
ENDINGS = (*STILL_ENDINGS, *VIDEO_ENDINGS)


def images_in(folder: Path, endings: tuple[str, ...] = ENDINGS) -> list[Path]:
    """As `list_images`. The first file of a DICOM series or of an image's channels stands for all.

    With DICOM's endings, DICOM files that have none are found too.
    """
    if DICOM_ENDINGS[0] not in endings:
        return list_images(folder, endings)
    return [
        file
        for file in list_images(folder, ("",))
        if (file.name.lower().endswith(endings) or is_dicom(folder / file))
        and first_file(folder / file) == folder / file
    ]


def result_names(images: Mapping[Path, Path]) -> dict[Path, Path]:
    """What each file's results are named after. `images` has their relative paths.

    The files of a DICOM series have names that say nothing, so one that is alone in its folder is
    named as that folder.
    """
    counts = Counter(file.parent for file in images)

    def name_of(file: Path, name: Path) -> Path:
        if not is_dicom(file):
            return name
        series = series_of(file)
        if series and len(series.files) > 1 and counts[file.parent] == 1:
            return Path(f"{name.parent if name.parent.name else file.parent.resolve().name}.dcm")
        return name if name.suffix.lower() in DICOM_ENDINGS else Path(f"{name}.dcm")

    return {file: name_of(file, name) for file, name in images.items()}


def first_file(file: Path) -> Path:
    """The file that stands for the image that `file` is a part of."""
    if is_dicom(file):
        return file.with_name(series.first.name) if (series := series_of(file)) else file
    return next(filter(Path.is_file, channel_files(file)), file)

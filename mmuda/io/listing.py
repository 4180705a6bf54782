"""The images in a folder, where one image may have many files."""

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


def first_file(file: Path) -> Path:
    """The file that stands for the image that `file` is a part of."""
    if is_dicom(file):
        return file.with_name(series.first.name) if (series := series_of(file)) else file
    return next(filter(Path.is_file, channel_files(file)), file)

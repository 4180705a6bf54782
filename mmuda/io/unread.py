"""Naming the image files that are passed over, and saying how to convert them."""

from pathlib import Path

from mmuda.files import list_files
from mmuda.utils.errors import some

_CONVERT = "Save it as PNG, JPEG or TIFF"
_TO_STACK = "Save its values as a TIFF stack, as `tifffile.imwrite` does"
_KINDS = {
    (".heic", ".heif", ".hif"): ("HEIF", _CONVERT),
    (".jxl",): ("JPEG XL", _CONVERT),
    (".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".rw2", ".raf"): ("camera raw", _CONVERT),
    (".psd", ".xcf", ".svg", ".exr", ".hdr"): ("a graphics program's own format", _CONVERT),
    (".mrc", ".mgz", ".mnc"): ("a volume of another format", "Save it as NIfTI"),
    (".czi", ".nd2", ".lif", ".lsm", ".svs", ".ndpi", ".ims", ".vsi", ".oir"): (
        "a microscope's own format",
        _TO_STACK,
    ),
    (".npz", ".mat", ".h5", ".hdf5"): ("an array file", _TO_STACK),
    (".mpg", ".wmv", ".mts"): ("a video of another format", "Save it as MP4"),
}
UNREAD_ENDINGS = tuple(ending for endings in _KINDS for ending in endings)


def why_unread(file: Path) -> str:
    """For a file that has one of the `UNREAD_ENDINGS`."""
    kind, cure = next(about for ends, about in _KINDS.items() if file.name.lower().endswith(ends))
    return f"{file} is {kind}, which is not read. {cure}."


def note_on_unread(folder: Path) -> str:
    """It is empty if no image file in `folder` is passed over."""
    if not (files := list_files(folder, UNREAD_ENDINGS)):
        return ""
    others = f" Also passed over: {some(files[1:], 3)}." if files[1:] else ""
    return why_unread(folder / files[0]) + others

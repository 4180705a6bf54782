"""Writing and naming the files of a stored folder."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmuda.files import STORED, StrPath, without_ending
from mmuda.io import in_memory
from mmuda.io.arrays import ARRAY_ENDINGS
from mmuda.io.dicom import is_dicom
from mmuda.io.nnunet import channel_files
from mmuda.io.pairing import MASK_ENDINGS
from mmuda.runs.guesses import file_digest
from mmuda.utils.errors import UserError

STORED_MASK_ENDINGS = (*MASK_ENDINGS, *ARRAY_ENDINGS)


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def unnamed(folder: Path, number: int) -> Path:
    """Where a file waits for its name. No image has a hidden one."""
    return folder / f".{number}"


def write_mask(mask: Any, stem: Path, name: str) -> Path:
    if is_path(mask):
        return copy_file(mask, stem, name, STORED_MASK_ENDINGS)
    return in_memory.write_losslessly(stem, in_memory.mask_pixels(mask, name))


def ending_of(file: Path, endings: Sequence[str]) -> str:
    return next((file.name[-len(e) :] for e in endings if file.name.lower().endswith(e)), "")


def copy_file(given: StrPath, stem: Path, name: str, endings: Sequence[str]) -> Path:
    file = Path(given).expanduser()
    if not (file.is_file() and os.access(file, os.R_OK)):
        raise UserError(
            f"{name} is {file}, which is no file that can be read. List either files or folders."
        )
    has_parts = file.suffix.lower() in (".mhd", ".nhdr") or Path(f"{file}.msk").exists()
    if has_parts or is_dicom(file) or len(channel_files(file)) > 1:
        raise UserError(f"{name} is {file}, which needs the files beside it. Give their folder.")
    if not (ending := ending_of(file, endings)):
        raise UserError(f"{name} is {file}, whose format is not read here. Give it as an array.")
    return Path(shutil.copyfile(file, f"{stem}{ending}"))


def short_names(files: Sequence[Path]) -> list[Path]:
    """From the folder that holds them all. A hidden name would be passed over."""
    files = [Path(os.path.normpath(file)) for file in files]
    common = os.path.commonpath([file.parent for file in files])
    parts = (file.relative_to(common).parts for file in files)
    return [Path(*("_" * part.startswith(".") + part for part in own)) for own in parts]


def move_file(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    file.rename(to)


def name_after(mask: Path, image: Path) -> None:
    move_file(mask, mask.parent / f"{without_ending(image)}{ending_of(mask, STORED_MASK_ENDINGS)}")


def order_of(places: Sequence[Path]) -> list[Path] | None:
    """The images of a stored folder, in the order in which they were given."""
    if len(places) != 1 or not (file := places[0] / STORED).is_file():
        return None
    return [*map(Path, json.loads(file.read_bytes() or b"[]"))]


def folder_digest(folder: Path) -> str:
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    listed = [(file.relative_to(folder).as_posix(), file_digest(file)) for file in files]
    return hashlib.sha256(json.dumps(listed).encode()).hexdigest()[:10]

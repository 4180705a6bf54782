"""Listing, reading and writing files."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from mmuda.utils.errors import NoRoomError, UserError

StrPath = str | os.PathLike[str]

IMAGE_ENDINGS = (
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
)  # those of the benchmarks
ALL_IMAGE_ENDINGS = (
    *IMAGE_ENDINGS,
    *(".gif", ".ppm", ".pgm", ".pbm", ".pnm", ".jfif", ".jpe"),
    *(".avif", ".jp2", ".j2k", ".jpx", ".tga", ".pcx", ".qoi", ".sgi"),
)
VIDEO_ENDINGS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm")
VOLUME_ENDINGS = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
DICOM_ENDINGS = (".dcm", ".dicom", ".ima")
_SYSTEM_FOLDERS = ("lost+found", "$RECYCLE.BIN", "System Volume Information")
# By these files, mmuda knows the images that it wrote itself.
PREDICTED, SUGGESTED, SHEET = ".mmuda-predictions", ".mmuda-suggested", "contact_sheet.png"
STORED = ".mmuda-stored"


def list_files(folder: Path, endings: tuple[str, ...]) -> list[Path]:
    """Files at any depth whose names end so in any case, relative to `folder` and sorted.

    Links are followed; hidden files and folders (`._*`, `.ipynb_checkpoints`) are passed over.
    """
    endings = tuple(ending.lower() for ending in endings)
    found = []
    for parent, folders, names in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        folders[:] = [name for name in folders if _is_worth_entering(Path(parent, name))]
        relative = Path(parent).relative_to(folder)
        found += [relative / n for n in names if n.lower().endswith(endings) and n[0] != "."]
    return sorted(found, key=lambda file: file.parts)  # On Windows, paths sort without their case.


def list_images(folder: Path, endings: tuple[str, ...]) -> list[Path]:
    """As `list_files`, without the images that mmuda has written inside `folder`."""
    files = list_files(folder, endings)
    parents = {
        above for parent in {file.parent for file in files} for above in (parent / "_").parents
    }
    ours = {parent / name for parent in parents for name in _written_in(folder / parent)}
    ours.discard(Path())  # Whoever names a folder of suggestions means it.
    if not ours:
        return files
    return [file for file in files if ours.isdisjoint((file, *file.parents))]


def _written_in(folder: Path) -> Iterator[str]:
    """The files and folders that are mmuda's. Predictions may lie beside a user's own images."""
    if (folder / SUGGESTED).is_file() or (folder / STORED).is_file():
        yield "."
    if (folder / "profile.json").is_file():
        yield SHEET
    if (folder / PREDICTED).is_file():
        yield from ("masks", "overlays")
        for line in (folder / PREDICTED).read_bytes().splitlines():
            with suppress(ValueError):  # A killed process may have left half a line.
                yield json.loads(line)[0]


def _refuse_unreadable(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):  # Callers explain those.
        raise UserError(
            f"Cannot read the folder {error.filename}: {error.strerror}. Change its permissions, "
            "or move it away."
        ) from error


def _is_worth_entering(folder: Path) -> bool:
    """False for hidden folders, the system's own, and links back to a folder above."""
    if folder.name.startswith(".") or folder.name in _SYSTEM_FOLDERS:
        return False
    above = (parent.resolve() for parent in folder.absolute().parents)
    return not (os.path.islink(folder) and folder.resolve() in above)


def relative_path(path: StrPath, start: StrPath) -> str:
    """With forward slashes. It is absolute if the two are on different drives of Windows."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return Path(path).absolute().as_posix()


def without_ending(file: Path) -> Path:
    """`.nii.gz` is one ending."""
    return file.with_name(file.name[:-7] if file.name.lower().endswith(".nii.gz") else file.stem)


def as_text(name: str) -> str:
    """A file's name as valid Unicode. Bytes that are not UTF-8 are shown as escapes."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def read_text(path: Path, kind: str) -> str:
    """A user's UTF-8 file. `kind` names it in a message."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"The {kind} {path} is not UTF-8. Save it as UTF-8.") from error


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it is written whole.

    If `durable`, it is flushed first, or a power cut could keep the name and lose the content.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name[:50]}.{uuid4().hex[:8]}.partial")
    try:
        with explaining_full_disk(path):
            yield scratch
            if durable:
                with scratch.open("rb+") as file:
                    os.fsync(file.fileno())
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch_files(folder: Path) -> None:
    """Those that `replacing` left when its process was killed."""
    for scratch in folder.glob(f".*.{'[0-9a-f]' * 8}.partial"):
        scratch.unlink()


@contextmanager
def explaining_full_disk(place: StrPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise NoRoomError(
            f"There is no room to write {error.filename or place}: {error.strerror}. Earlier "
            "files are whole. Make room, and repeat the command; train and adapt take --resume."
        ) from error


def cache_folder() -> Path:
    """For what can be computed again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mmuda")


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as scratch:
        text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
        # The bytes of a file name that is not UTF-8 become JSON escapes, which read back alike.
        scratch.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")

"""Having a work folder to oneself."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

from mmuda.files import explaining_full_disk, remove_scratch_files
from mmuda.utils import ranks
from mmuda.utils.errors import UserError

_LOCK, _OWNER = ".lock", ".lock-owner"
# The process, since a fork inherits this and no lock, and the folder that its command holds.
_held: ContextVar[tuple[int, Path] | None] = ContextVar("held", default=None)


def make_folder(folder: Path, option: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot make {folder}: {error.strerror}. Give another {option}."
        ) from error
    if not os.access(folder, os.W_OK):
        raise UserError(f"{folder} is read-only. Give another {option}.")


@contextmanager
def claimed(folder: Path, check: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold `folder` for a job's ranks. `check` looks at it once no other run can change it."""
    with ExitStack() as held:

        def claim() -> None:
            make_folder(folder, "--work-dir")
            held.enter_context(locked(folder))
            check()
            remove_scratch_files(folder)

        with explaining_full_disk(folder):
            ranks.on_first(claim)
            yield


@contextmanager
def holding(folder: Path, option: str) -> Iterator[None]:
    """Make and hold `folder` for a whole command, whose steps may then lock it themselves.

    A new folder is removed again if the command leaves nothing in it.
    """
    new = [place for place in (folder, *folder.parents) if not place.exists()]
    make_folder(folder, option)
    try:
        with _lock(folder, option):
            token = _held.set((os.getpid(), folder.resolve()))
            try:
                yield
            finally:
                _held.reset(token)
    finally:
        with suppress(OSError):
            for place in new:
                place.rmdir()


def locked(folder: Path, option: str = "--work-dir") -> AbstractContextManager[None]:
    """Hold `folder` for one step, unless the step's command holds it already."""
    is_ours = _held.get() == (os.getpid(), folder.resolve())
    return nullcontext() if is_ours else _lock(folder, option)


@contextmanager
def _lock(folder: Path, option: str) -> Iterator[None]:
    """The operating system holds the lock, so it ends with its process."""
    lock = FileLock(folder / _LOCK, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout as error:
        owner = (folder / _OWNER).read_text("utf-8") if (folder / _OWNER).is_file() else ""
        raise UserError(
            f"{folder} is in use by {owner or 'another run'}. Wait for it, or give another "
            f"{option}."
        ) from error
    except OSError as error:
        raise UserError(
            f"Cannot lock {folder}: {error.strerror}. Give a {option} on a file system that has "
            "locks."
        ) from error
    try:
        (folder / _OWNER).write_text(f"process {os.getpid()} on {socket.gethostname()}", "utf-8")
        yield
    finally:
        (folder / _OWNER).unlink(missing_ok=True)
        with suppress(OSError):  # filelock notices a file that is removed while it is held.
            (folder / _LOCK).unlink()
        lock.release()

"""Having a work folder to oneself."""

import errno
import fcntl
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mmuda import ranks
from mmuda.errors import UserError
from mmuda.files import explaining_full_disk, remove_scratch_files

_LOCK = ".lock"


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
def locked(folder: Path, option: str = "--work-dir") -> Iterator[None]:
    """A POSIX lock: it ends with its process, and unlike `flock` no forked worker inherits it."""
    with (folder / _LOCK).open("a+") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                raise UserError(
                    f"Cannot lock {folder}: {error.strerror}. Give a {option} on a file system "
                    "that has locks."
                ) from error
            file.seek(0)
            raise UserError(
                f"{folder} is in use by {file.read() or 'another run'}. Wait for it, or give "
                f"another {option}."
            ) from error
        file.truncate(0)
        file.write(f"process {os.getpid()} on {socket.gethostname()}")
        file.flush()
        yield

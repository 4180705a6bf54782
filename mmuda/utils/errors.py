"""The errors that commands report without a traceback."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """A mistake in a file, option or config. The message names it and the cure."""


class DamagedFileError(UserError):
    """A file is not as it was written."""


class NoRoomError(UserError):
    """The disk is full."""


class DivergedError(Exception):
    """Training produced a value that is not finite."""


class RankLostError(Exception):
    """Another rank of the job has ended."""


class Stopped(KeyboardInterrupt):
    """SIGTERM or Ctrl-C ended a run, which saved first. `except Exception` lets it through."""

    def __init__(self, number: int, detail: str) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}. {detail}")
        self.number, self.status = number, 128 + number


# What a command reports in one message.
REPORTED = (UserError, DivergedError, RankLostError, KeyboardInterrupt)


def describe(error: BaseException) -> str:
    # A loader worker's error arrives with the worker's traceback in front of it.
    return str(error).rpartition(f"{__name__}.UserError: ")[2].rstrip() or "interrupted"


def exit_status(error: BaseException) -> int:
    if isinstance(error, KeyboardInterrupt):
        return error.status if isinstance(error, Stopped) else 128 + signal.SIGINT
    return 2 if isinstance(error, UserError) else 1


@contextmanager
def blame_config(key: str) -> Iterator[None]:
    """Report a failure to build something as a mistake under `key` of the config."""
    try:
        yield
    except (TypeError, KeyError, ValueError, AssertionError) as error:
        raise UserError(f"Check `{key}` in the config: {error}") from error


def some(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def counted(count: int, noun: str) -> str:
    """As in "1 image" and "2,000 images"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"

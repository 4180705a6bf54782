"""The errors that commands report without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """A mistake in a file, option or config. The message names it and the cure."""


class DivergedError(Exception):
    """Training produced a value that is not finite."""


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

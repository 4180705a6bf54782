"""The progress bar that every long phase shows."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from tqdm import tqdm

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"

T = TypeVar("T")


def progress_bar(title: str, total: float, done: float = 0) -> tqdm:
    """It appears after two seconds. Its steps must take about equally long."""
    interval = 0.5 if sys.stderr and sys.stderr.isatty() else 15  # A log file keeps every line.
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        bar_format=_FORMAT,
        delay=2,
        smoothing=0,
        mininterval=interval,
        maxinterval=2 * interval,
    )


def tracked(items: Iterable[T], title: str, count: int | None = None) -> Iterator[T]:
    """The items, with a bar. `count` is their number, if they have no length."""
    sized: Any = items
    with progress_bar(title, len(sized) if count is None else count) as bar:
        for item in items:
            yield item
            bar.update()

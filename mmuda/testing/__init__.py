"""Checking that a method keeps the loop's promises. Call it from your own tests."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmuda.registry import METHODS
from mmuda.testing.one_process import check_one_process
from mmuda.testing.tiny import tiny_config
from mmuda.testing.two_ranks import Case, check_two_ranks
from mmuda.utils.errors import DivergedError, UserError

__all__ = ["check_method", "check_ranks"]

_Method = str | Mapping[str, Any]


def check_method(method: _Method, tasks: Sequence[str] | None = None, ranks: bool = True) -> None:
    """Train a registered method on a tiny network and drawn images; raise AssertionError unless

    - it trains with no target labels on disk and stays finite, also in bfloat16 and micro-batches;
    - each update moves the parts that it names and no other, and no part of its own is left out;
    - a second run with the same seed ends on the same weights and method state;
    - so does a run that is stopped halfway and resumed;
    - two ranks stay in step.

    Args:
        method: its registered name, or its config, as in `dict(type="ALDA", threshold=0.5)`.
        tasks: by default, all that it declares.
        ranks: False leaves out the last point, which starts processes and takes longest.
    """
    with TemporaryDirectory() as folder:
        cases = _cases(method, tasks, Path(folder))
        for case in cases:
            try:
                check_one_process(case.cfg, Path(case.cfg.data_root))
            except (AssertionError, DivergedError) as error:
                raise AssertionError(f"{case.title}: {error}") from error
        if ranks:
            check_two_ranks(cases, Path(folder))


def check_ranks(*methods: _Method) -> None:
    """The last point of `check_method` alone, for many methods in one launch."""
    with TemporaryDirectory() as folder:
        cases = [
            case
            for number, method in enumerate(methods)
            for case in _cases(method, None, Path(folder, str(number)))
        ]
        check_two_ranks(cases, Path(folder))


def _cases(method: _Method, tasks: Sequence[str] | None, folder: Path) -> list[Case]:
    cfg = dict(type=method) if isinstance(method, str) else dict(method)
    kind = METHODS.get(cfg["type"])
    if kind is None:
        raise UserError(f"No method is registered as {cfg['type']}. Import its module.")
    return [
        Case(f"{cfg['type']}, {task}", kind.__module__, tiny_config(task, cfg, folder / task))
        for task in tasks or METHODS.build(cfg).tasks
    ]

"""Turning SIGTERM and Ctrl-C into a request that is met at a safe moment."""

import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any, Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_ECHO_SECONDS = 2  # a launcher passes on a signal that its process group has just had


class StopRequest:
    """While entered, `signal` holds the first stop signal, or 0. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self.signal = 0
        self._since = 0.0
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._note) for number in _SIGNALS}
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _note(self, number: int, frame: object) -> None:
        if not self.signal:
            self.signal, self._since = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._since > _ECHO_SECONDS:
            raise KeyboardInterrupt


def outlive_stop_signals(worker_id: int, then: Callable[[int], None] | None = None) -> None:
    """A loader's `worker_init_fn`: the worker goes on until its own process is done with it."""
    if hasattr(signal, "sigwaitinfo"):
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        threading.Thread(target=_obey_parent, args=[os.getppid()], daemon=True).start()
    if then:
        then(worker_id)


def _obey_parent(parent: int) -> None:
    """Python ends its workers with SIGTERM when it exits, and would wait for ever for deaf ones."""
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent:
        pass
    os._exit(0)

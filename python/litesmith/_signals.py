"""Signals that would end Python at once, and leave temporary files behind."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from . import _native

# Windows lacks some.
_FATAL = [getattr(signal, name) for name in ("SIGHUP", "SIGQUIT", "SIGTERM") if hasattr(signal, name)]


@contextmanager
def unwinding() -> Iterator[None]:
    """Such a signal first unwinds the block, and then ends the process. The program's own handlers stay."""
    received: list[int] = []

    def unwind(number: int, _: FrameType | None) -> None:
        received.append(number)
        # A second signal must not cut the cleaning short.
        if len(received) == 1:
            raise SystemExit(128 + number)

    may_set_handlers = threading.current_thread() is threading.main_thread()
    unhandled = [number for number in _FATAL if may_set_handlers and signal.getsignal(number) == signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        if received:
            _native.abandon_outputs()
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])

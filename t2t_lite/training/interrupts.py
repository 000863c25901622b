"""Ctrl-C and SIGTERM, held back until the run can be saved."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

__all__: list[str] = []


@contextlib.contextmanager
def deferred_interrupts(notice: Callable[[], None] | None = None) -> Iterator[threading.Event]:
    """Inside, the first one only sets the event and calls `notice`. A second one acts as usual."""
    event = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    usual = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)} if is_main else {}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def defer(*_: object) -> None:
        event.set()
        restore()
        if notice:
            notice()

    for number in usual:
        signal.signal(number, defer)
    try:
        yield event
    finally:
        restore()

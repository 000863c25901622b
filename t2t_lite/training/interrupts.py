"""Defers Ctrl-C and SIGTERM until the run can be saved."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def deferred_interrupts(notify: Callable[[], None] | None = None) -> Iterator[threading.Event]:
    """The first signal only sets the event and calls `notify`. A second one acts at once."""
    event = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = {number: signal.getsignal(number) for number in signals}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def defer(*_: object) -> None:
        event.set()
        restore()
        if notify:
            notify()

    for number in previous:
        signal.signal(number, defer)
    try:
        yield event
    finally:
        restore()

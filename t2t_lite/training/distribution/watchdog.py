"""A watchdog process, which kills this one if its Python threads stop running.

With parameter servers, the chief registers each traced function with every task, and holds the GIL
until they answer. If one of them is frozen, no thread of this process can report it.
"""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading


class Watchdog:
    """Prints `message` and kills this process after `seconds` without a `heartbeat`."""

    def __init__(self, seconds: float, message: str) -> None:
        command = [sys.executable, "-I", __file__, str(os.getpid()), str(seconds), message]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)

    def heartbeat(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            assert self._process.stdin is not None
            self._process.stdin.write(b".")

    def close(self) -> None:
        self._process.communicate()


def _watch(process: str, seconds: str, message: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # It exits when the pipe closes.
        signal.signal(number, signal.SIG_IGN)
    beats: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        while beat := os.read(sys.stdin.fileno(), 1):
            beats.put(beat)
        beats.put(b"")

    threading.Thread(target=listen, daemon=True).start()
    try:
        while beats.get(timeout=float(seconds)):
            pass
    except queue.Empty:
        print(message, file=sys.stderr, flush=True)
        os.kill(int(process), getattr(signal, "SIGKILL", signal.SIGTERM))


if __name__ == "__main__":
    _watch(*sys.argv[1:])

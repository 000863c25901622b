"""A second process, which ends this one if no Python thread gets to run any more.

The leader of parameter servers tells every task of each function that it traces, and holds
Python's lock until they answer. If one is frozen, no thread of ours can even say so.
"""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading

__all__: list[str] = []


class Guard:
    """Prints `message` and kills this process, once `beat` has not been called for `seconds`."""

    def __init__(self, seconds: float, message: str) -> None:
        command = [sys.executable, "-I", __file__, str(os.getpid()), str(seconds), message]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)

    def beat(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            assert self._process.stdin is not None
            self._process.stdin.write(b".")

    def close(self) -> None:
        self._process.communicate()


def _watch(process: str, seconds: str, message: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # It leaves when the pipe closes.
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

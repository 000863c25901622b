"""Runs a command, and measures its time and memory."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Measured(NamedTuple):
    output: str
    seconds: float
    gigabytes: float  # The peak; NaN on Windows.


def measure(command: list, folder: Path | None = None) -> Measured:
    started, gigabytes = time.monotonic(), float("nan")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
        output = process.stdout.read()
        if hasattr(os, "wait4"):
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    if process.returncode:
        sys.exit(f"{output}\n{command[0]} failed.")
    return Measured(output, time.monotonic() - started, gigabytes)


def t2t(binary: str, **flags: object) -> Measured:
    """Runs one of our binaries, from the environment of this Python."""
    program = Path(sys.executable).with_name(f"t2t-{binary}")
    return measure([program, *(f"--{name}={value}" for name, value in flags.items())])

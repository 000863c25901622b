"""Runs a command, ours or a peer's, and measures its time and memory."""

import io
import json
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
PEERS = HERE.parent / ".peers"
FIRST_RELEASE = "0f89843"


class Measured(NamedTuple):
    output: str
    seconds: float
    gigabytes: float  # The peak; NaN on Windows.

    def reported(self) -> dict:
        """What a program of `timed/` has printed."""
        return json.loads(next(x for x in self.output.splitlines()[::-1] if x.startswith("{")))


def measure(command: list, folder: Path | None = None, must_succeed: bool = True) -> Measured:
    started, gigabytes = time.monotonic(), float("nan")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=folder, text=True, errors="replace", **pipes) as process:
        output = process.stdout.read()
        if hasattr(os, "wait4"):
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    if process.returncode and must_succeed:
        sys.exit(f"{output}\n{command[0]} failed.")
    return Measured(output, time.monotonic() - started, gigabytes)


def program(name: str, peer: str | None = None) -> Path:
    """A program of this Python's environment, or of the `current` or `original` peers'."""
    ours = Path(sys.executable).parent
    return (PEERS / peer / ours.name if peer else ours) / name


def t2t(binary: str, peer: str | None = None, **flags: object) -> Measured:
    return measure(command_line(binary, peer, **flags))


def command_line(binary: str, peer: str | None = None, **flags: object) -> list:
    """One of our binaries; or the `original`'s, or our first `release`'s."""
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    if peer != "release":
        return [program(f"t2t-{binary}", peer), *arguments]
    start = f"import sys; sys.path.insert(0, {str(_first_release())!r}); "
    start += f"from t2t_lite.bin.t2t_{binary} import run; run()"
    return [sys.executable, "-c", start, *arguments]


def _first_release() -> Path:
    """Its package, from this repository's history. It runs on this environment's libraries."""
    folder = PEERS / "release"
    if not folder.exists():
        command = ["git", "archive", FIRST_RELEASE, "t2t_lite"]
        packed = subprocess.run(command, cwd=HERE.parent, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            archive.extractall(folder, filter="data")
        measure([sys.executable, "-m", "compileall", "-q", folder])
    return folder


def timed(script: str, *arguments: object, peer: str | None = None) -> Measured:
    """Runs a program of `timed/`, which times its own work."""
    return measure([program("python", peer), HERE / "timed" / script, *map(str, arguments)])

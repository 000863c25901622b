"""Atomic file writes: to a locked temporary file, which is then renamed."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from t2t_lite.store import locks

StrPath = str | os.PathLike[str]


def temporary_name(path: Path) -> Path:
    """Where `path` is written first. The leading dot keeps it out of T2T's shard patterns."""
    return path.with_name(f".{path.name}.incomplete")


@contextlib.contextmanager
def writing(path: StrPath, *, wait: bool = False) -> Iterator[BinaryIO]:
    """Opens a temporary file that replaces `path` when the block ends without an error.

    A second writer of the same file is refused, or with `wait` takes its turn, as suits a cache. A
    device or a pipe is written directly.
    """
    final = Path(path)
    if final.exists() and not final.is_file():
        with final.open("wb") as file:
            yield file
        return
    final = final.resolve()
    temporary = temporary_name(final)
    try:
        if not final.parent.is_dir():  # The lock would create it.
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        with locks.lock_file(final, wait):
            try:
                with temporary.open("wb") as file:
                    yield file
                install(temporary, final)
            finally:
                with contextlib.suppress(OSError):
                    temporary.unlink()
    except OSError as error:
        if error.filename in (None, str(temporary), str(locks.lock_name(final))):
            error.filename = os.fspath(path)
        raise


def install(temporary: Path, final: Path) -> None:
    """Syncs a file to disk and renames it, so that a power cut cannot leave it empty."""
    with temporary.open("r+b") as file:
        os.fsync(file.fileno())
    temporary.replace(final)
    with contextlib.suppress(OSError):  # Windows cannot open a folder, and need not.
        folder = os.open(final.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_bytes(path: StrPath, content: bytes, *, wait: bool = False) -> None:
    with writing(path, wait=wait) as file:
        file.write(content)

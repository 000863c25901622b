"""Atomic file writes: to a locked temporary file, which is then renamed."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from t2t_lite.errors import UserError
from t2t_lite.store import locks

__all__: list[str] = []

StrPath = str | os.PathLike[str]


def temporary_name(path: Path) -> Path:
    """Where `path` is written first. The leading dot keeps it out of T2T's shard patterns."""
    return path.with_name(f".{path.name}.incomplete")


@contextlib.contextmanager
def writing(path: StrPath, *, wait: bool = False, resume_key: str = "") -> Iterator[BinaryIO]:
    """Opens a temporary file that replaces `path` when the block ends without an error.

    Args:
        path: The file to write. A device or a pipe is written directly, and is never resumed.
        wait: Whether to wait for another writer of the same file, as suits a cache. By default a
            second writer is refused.
        resume_key: A fingerprint of all that determines the content. With one, the temporary file
            outlives a kill, or any exception but a `UserError`. The next writer with the same key
            gets it back, readable and positioned at its end, and must cut off any torn record.
    """
    final = Path(path)
    if final.exists() and not final.is_file():
        with final.open("wb") as file:
            yield file
        return
    final = final.resolve()
    try:
        if not final.parent.is_dir():  # The lock would create it.
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        with locks.lock_file(final, wait), _temporary_file(final, resume_key) as temporary:
            with temporary.open("r+b") as file:
                file.seek(0, os.SEEK_END)
                yield file
            install(temporary, final)
    except OSError as error:
        if not error.filename or str(error.filename).startswith(
            str(final.parent / f".{final.name}.")
        ):
            error.filename = os.fspath(path)
        raise


@contextlib.contextmanager
def _temporary_file(final: Path, resume_key: str) -> Iterator[Path]:
    """Creates the temporary file unless it can be resumed, and cleans up afterwards."""
    temporary, key_file = temporary_name(final), final.with_name(f".{final.name}.resume")
    key, keep = resume_key.encode(), False
    try:
        if not (key and temporary.exists() and key_file.exists() and key_file.read_bytes() == key):
            key_file.unlink(missing_ok=True)
            temporary.write_bytes(b"")
            if key:
                key_file.write_bytes(key)
        yield temporary
    except BaseException as error:
        if key and not isinstance(error, UserError):
            keep = temporary.exists() and temporary.stat().st_size > 0
        raise
    finally:
        for leftover in () if keep else (key_file, temporary):
            with contextlib.suppress(OSError):
                leftover.unlink()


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

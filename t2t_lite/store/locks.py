"""File locks between processes. The system frees a lock when its process ends, even by a kill.

A writer holds a hidden lock file, which it removes when it is done. Readers create no file, so
that they can lock a read-only directory.
"""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock

from t2t_lite.errors import UserError

NAME = ".lock"

_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
_POLL_SECONDS = 0.01


@contextlib.contextmanager
def lock_directory(folder: Path, writer: str, member: str = "") -> Iterator[None]:
    """Locks a directory, or its entry `member`, for writing. Another `writer` is refused at once.

    The thread that holds the lock may take it again. A missing directory is created, and is removed
    again if nothing was written to it.
    """
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give a folder.")
    lock = directory_lock(folder, f".{member}{NAME}" if member else NAME)
    with contextlib.ExitStack() as undo:
        for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
            missing.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, missing)
        with _acquired(lock, False, writer, folder / member):
            yield


def lock_file(path: Path, wait: bool) -> contextlib.AbstractContextManager[None]:
    """Locks one file for writing. A second writer, even in the same thread, waits or is refused."""
    return _acquired(filelock.FileLock(lock_name(path)), wait, "command", path)


def lock_name(path: Path) -> Path:
    return path.with_name(f".{path.name}{NAME}")


def directory_lock(folder: Path, name: str = NAME) -> filelock.BaseFileLock:
    """Returns a directory's reentrant lock. Used directly, it waits for any other holder."""
    return filelock.FileLock(folder.resolve() / name, is_singleton=True)


def is_locked(folder: Path) -> bool:
    """Whether another process or thread has locked the directory for writing."""
    if not folder.is_dir():
        return False
    try:
        with lock_directory(folder, "process"):
            return False
    except UserError:
        return True


@contextlib.contextmanager
def read_write_lock(file: Path, exclusive: bool, refusal: str) -> Iterator[None]:
    """Locks the directory that `file` describes: shared among readers, or exclusive for a writer.

    On POSIX this is an `flock` on the directory itself. Windows cannot lock a directory, but does
    not let an open file be renamed. There a reader keeps `file` open, and a writer tests for that.
    A lock that is taken raises `refusal`. A missing directory or unsupported lock is not an error.
    """
    with contextlib.ExitStack() as undo:
        try:
            if sys.platform != "win32":
                import fcntl

                undo.callback(os.close, folder := os.open(file.parent, os.O_RDONLY))
                fcntl.flock(folder, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            elif exclusive:
                file.replace(file)
            else:
                undo.enter_context(file.open("rb"))
        except OSError as error:
            is_sharing_violation = getattr(error, "winerror", None) == 32
            if is_sharing_violation or isinstance(error, BlockingIOError):
                raise UserError(refusal) from None
        yield


@contextlib.contextmanager
def _acquired(lock: filelock.BaseFileLock, wait: bool, writer: str, target: Path) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        try:
            lock.acquire(blocking=wait, poll_interval=_POLL_SECONDS)
            undo.callback(_release, lock)
        except filelock.Timeout:
            raise UserError(
                f"Another {writer} is writing to {target}. Wait for it, or stop it."
            ) from None
        except OSError as error:
            if error.errno not in _READ_ONLY:  # Nothing can be written there, so nothing can clash.
                raise
        yield


def _release(lock: filelock.BaseFileLock) -> None:
    if lock.lock_counter == 1:
        with contextlib.suppress(OSError):  # On Windows the library removes it.
            Path(lock.lock_file).unlink()
    lock.release()


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()

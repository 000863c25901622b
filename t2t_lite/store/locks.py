"""One writer for a folder. The system frees a lock when its process ends, however that happens."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from t2t_lite.errors import UserError

__all__: list[str] = []

NAME = ".lock"


def _lock(folder: Path) -> filelock.BaseFileLock:
    """A thread gets the same object each time, and so may take again what it holds."""
    return filelock.FileLock(folder.resolve() / NAME, is_singleton=True)


@contextlib.contextmanager
def held(folder: Path, writer: str) -> Iterator[None]:
    """Refuses at once if another `writer` has the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = _lock(folder)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another {writer} is writing to {folder}. Wait for it, or choose another directory."
        ) from None
    try:
        yield
    finally:
        lock.release()


def waited_for(folder: Path) -> contextlib.AbstractContextManager:
    return _lock(folder)


def is_held(folder: Path) -> bool:
    """Whether another process or thread has it."""
    if not folder.is_dir():
        return False
    try:
        with held(folder, "process"):
            return False
    except UserError:
        return True

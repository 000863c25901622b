"""One writer for a folder. The system frees a lock when its process ends, however that happens."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

import filelock

from t2t_lite.errors import UserError

__all__: list[str] = []

NAME = ".lock"

_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


def _lock(folder: Path, name: str = NAME) -> filelock.BaseFileLock:
    """A thread gets the same object each time, and so may take again what it holds."""
    return filelock.FileLock(folder.resolve() / name, is_singleton=True)


@contextlib.contextmanager
def held(folder: Path, writer: str, member: str = "") -> Iterator[None]:
    """Refuses at once if another `writer` has the folder, or that member of it.

    It leaves no trace: a folder that it has made goes again if nothing was written there.
    """
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give a folder.")
    lock = _lock(folder, f".{member}{NAME}" if member else NAME)
    with contextlib.ExitStack() as undo:
        for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
            missing.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, missing)
        try:
            lock.acquire(blocking=False)
            undo.callback(_release, lock)
        except filelock.Timeout:
            raise UserError(
                f"Another {writer} is writing to {folder / member}. Wait for it, or stop it."
            ) from None
        except OSError as error:
            if error.errno not in _READ_ONLY:  # Where nothing can be written, nothing can clash.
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

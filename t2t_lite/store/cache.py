"""Folders in the user's cache that are built once, however many processes ask for them."""

import contextlib
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from t2t_lite import machine
from t2t_lite.store import checkpoint, locks

_CHECKSUMS = "checksums.txt"  # It is written last, so it also marks a folder as complete.
_MAX_BYTES = 4 << 30
_SECONDS_IN_USE = 600  # A folder that was used more recently may still be being read.

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def folder(kind: str, key: str, build: Callable[[Path], None]) -> Iterator[Path]:
    """Yields the folder that `build` fills for this key. Read it within the block.

    A damaged one is built again. If the cache cannot be written, the folder is a temporary one.
    """
    path = machine.cache_folder() / kind / key
    try:
        if not _is_intact(path):
            _build_once(path, build)
    except OSError as error:
        _log.warning("The cache in %s cannot be used (%s), so each start is slow.", path, error)
        with tempfile.TemporaryDirectory() as temporary:
            build(Path(temporary))
            yield Path(temporary)
        return
    with contextlib.suppress(OSError):  # A read-only cache still serves what it has.
        os.utime(path)
    yield path


def _build_once(path: Path, build: Callable[[Path], None]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with locks.lock_file(path, wait=True):
        if _is_intact(path):  # Another process has built it meanwhile.
            return
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        try:
            build(path)
            (path / _CHECKSUMS).write_bytes(_checksums(path))
        except BaseException:
            shutil.rmtree(path, ignore_errors=True)
            raise
    with contextlib.suppress(OSError):  # Another process may be evicting too.
        _evict(path.parent)


def _is_intact(path: Path) -> bool:
    try:
        return (path / _CHECKSUMS).read_bytes() == _checksums(path)
    except (OSError, ValueError):
        return False


def _checksums(path: Path) -> bytes:
    files = sorted(file for file in path.iterdir() if file.name != _CHECKSUMS)
    lines = (f"{checkpoint.array_checksum(np.memmap(x, mode='r'))} {x.name}\n" for x in files)
    return "".join(lines).encode()


def _evict(parent: Path) -> None:
    """Removes the least recently used folders beyond the limit on their total size."""
    folders, total = [path for path in parent.iterdir() if path.is_dir()], 0
    for path in sorted(folders, key=lambda path: -path.stat().st_mtime):
        total += sum(file.stat().st_size for file in path.iterdir())
        if total > _MAX_BYTES and time.time() - path.stat().st_mtime > _SECONDS_IN_USE:
            shutil.rmtree(path, ignore_errors=True)

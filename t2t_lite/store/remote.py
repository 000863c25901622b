"""Any path, `gs://bucket/model` among them, as a local one. All other code sees only those.

Training reads records at random and checkpoints are mapped into memory, so a remote folder is
mirrored in the user's cache. A writer calls `publish` whenever its folder is in a state to keep.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from t2t_lite import machine
from t2t_lite.errors import UserError
from t2t_lite.store import locks
from t2t_lite.store.atomic import StrPath

if TYPE_CHECKING:
    from t2t_lite.store.mirror import Mirror

__all__: list[str] = []

_urls: dict[str, str] = {}
_being_written: dict[Path, "Mirror"] = {}


def is_remote(path: StrPath) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+://", os.fspath(path)))


def refuse(path: StrPath, name: str) -> None:
    if is_remote(path):
        raise UserError(f"{name} must be on this machine, and {path} is not. Give a local path.")


def for_reading(path: StrPath) -> Path:
    """A mirror that a writer on this machine holds is ahead of its source, and stays as it is."""
    if not is_remote(path):
        return Path(path).expanduser()
    local = _place(path)
    with locks.wait_for_directory(local.parent):
        if local not in _being_written and not locks.is_locked(local):
            _mirror(path).pull()
    return local


@contextlib.contextmanager
def for_writing(path: StrPath, writer: str) -> Iterator[Path]:
    """A folder that no other `writer` has. It is published when the block ends without an error.

    No lock reaches another machine. There the later writer wins, and the earlier one stops when it
    next publishes.
    """
    if not is_remote(path):
        with locks.lock_directory(local := Path(path).expanduser(), writer):
            yield local
        return
    local = _place(path)
    with contextlib.ExitStack() as undo:
        with locks.wait_for_directory(local.parent):
            undo.enter_context(locks.lock_directory(local, writer))
            mirror = _mirror(path)
            mirror.claim()
            undo.callback(mirror.release)
            mirror.pull()
        _being_written[local] = mirror
        undo.callback(_being_written.pop, local)
        yield local
        mirror.push()


def publish(folder: Path, as_one: bool = False) -> None:
    """If `folder` is a writer's mirror. With `as_one`, readers see all of it or nothing."""
    if folder in _being_written:
        _being_written[folder].push(as_one)


def as_given(text: str) -> str:
    """A message or a path, with the user's own addresses in place of their mirrors."""
    for local, url in _urls.items():
        text = text.replace(local, url)
    return text


def _place(path: StrPath) -> Path:
    url = os.fspath(path).rstrip("/")
    name = re.sub(r"^\.|[^\w.-]", "_", url.rpartition("/")[2])
    local = (
        machine.cache_folder() / "mirrors" / hashlib.sha256(url.encode()).hexdigest()[:16] / name
    )
    local.parent.mkdir(parents=True, exist_ok=True)
    _urls[str(local)] = url
    return local


def _mirror(path: StrPath) -> "Mirror":
    from t2t_lite.store.mirror import Mirror  # It starts TensorFlow.

    local = _place(path)
    return Mirror(_urls[str(local)], local)

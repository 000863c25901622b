"""Maps remote paths, such as `gs://bucket/model`, to local ones. Other code sees only local paths.

Training reads records at random and checkpoints are mapped into memory, so a remote folder is
mirrored in the user's cache. A writer calls `publish` whenever its folder is consistent.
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

_urls: dict[str, str] = {}
_being_written: dict[Path, "Mirror"] = {}


def is_remote(path: StrPath) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+://", os.fspath(path)))


def require_local(path: StrPath, name: str) -> None:
    if is_remote(path):
        raise UserError(f"{name} must be on this machine, and {path} is not. Give a local path.")


def for_reading(path: StrPath) -> Path:
    """Returns a local path. A mirror is updated first, unless a writer on this machine holds it."""
    if not is_remote(path):
        return Path(path).expanduser()
    local = _mirror_path(path)
    with locks.directory_lock(local.parent):
        if local not in _being_written and not locks.is_locked(local):
            _mirror(path).pull()
    return local


@contextlib.contextmanager
def for_writing(path: StrPath, writer: str) -> Iterator[Path]:
    """Yields a local folder, locked for writing, and publishes it unless the block fails.

    Locks do not reach other machines. Across machines the later writer wins, and the earlier one
    stops when it next publishes.
    """
    if not is_remote(path):
        with locks.lock_directory(local := Path(path).expanduser(), writer):
            yield local
        return
    local = _mirror_path(path)
    with contextlib.ExitStack() as undo:
        with locks.directory_lock(local.parent):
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
    """Uploads the changes if `folder` is a mirror. With `as_one`, readers see all or none."""
    if folder in _being_written:
        _being_written[folder].push(as_one)


def restore_urls(text: str) -> str:
    """Replaces the paths of mirrors in a message by the URLs that the user gave."""
    for local, url in _urls.items():
        text = text.replace(local, url)
    return text


def _mirror_path(path: StrPath) -> Path:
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

    local = _mirror_path(path)
    return Mirror(_urls[str(local)], local)

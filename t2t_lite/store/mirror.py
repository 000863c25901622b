"""A local mirror of a remote `tf.io.gfile` folder, and crash-safe uploads to it.

Object stores cannot rename atomically. Only creating and removing an empty file is assumed to be
atomic. While `NAME` is uploaded, the marker file `.NAME.incomplete` is beside it. A reader then
reads the copy `.NAME.spare`, which is uploaded first if `NAME` is being replaced, or else ignores
the file. The marker `.incomplete` hides the whole folder.
"""

import contextlib
import json
import posixpath
import secrets
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from t2t_lite.errors import UserError
from t2t_lite.store import atomic

gfile = tf.io.gfile

_MARKER, _SPARE, _WRITER = ".incomplete", ".spare", ".writer"
# These files commit the others, so they are uploaded last.
_COMMITS = ("checkpoints/", "datagen.json", "saved_model.pb")
_ALWAYS_FETCHED = 1 << 20  # Timestamps are too coarse to detect a quick rewrite.
_TRIES = 5


class Mirror:
    """Keeps the local `path` in sync with `url`, a folder or a file. Hidden files are skipped."""

    def __init__(self, url: str, path: Path) -> None:
        self.url, self.path, self._token = url, path, secrets.token_hex()
        self._state_path = path.with_name(".fetched.json")
        # Each file's remote and local size and timestamp, as of its last sync.
        self._synced: dict[str, list[int]] = {}
        with contextlib.suppress(OSError, ValueError):
            self._synced = json.loads(self._state_path.read_bytes())

    def pull(self) -> None:
        """Downloads what has changed. It starts again if a writer changes a file meanwhile."""
        with _remote_access(self.url):
            for _ in range(_TRIES):
                with contextlib.suppress(tf.errors.NotFoundError):
                    sources = self._sources()
                    if all(self._download(name, source) for name, source in sources.items()):
                        break
            else:
                raise UserError(f"{self.url} keeps changing as it is read. Try again.")
        for name in self._local_names() - sources.keys():
            (self.path / name).unlink()
        self._synced = {name: self._synced[name] for name in sources}
        self._save_state()

    def claim(self) -> None:
        """Becomes the only writer, and completes or rolls back a killed writer's uploads."""
        with _remote_access(self.url):
            self._put(_WRITER, self._token)
            names = self._list()
            for name in filter(_is_visible, names):
                if _MARKER in names or _sidecar(name, _MARKER) in names:
                    gfile.remove(self._url_of(name))
            for name, source in self._sources().items():
                if source != name:
                    gfile.copy(self._url_of(source), self._url_of(name), overwrite=True)
            for ending in (_MARKER, _SPARE):
                for name in names:
                    if name.endswith(ending) and not _is_visible(name):
                        gfile.remove(self._url_of(name))

    def release(self) -> None:
        with contextlib.suppress(tf.errors.OpError):
            if self._is_writer():
                gfile.remove(self._url_of(_WRITER))

    def push(self, as_one: bool = False) -> None:
        """Uploads the changed files, and then removes the deleted ones."""
        names = self._local_names()
        with _remote_access(self.url):
            if not self._is_writer():
                raise UserError(f"Another command has taken over {self.url}, so this one stops.")
            with self._marker(_MARKER) if as_one else contextlib.nullcontext():
                for name in sorted(names, key=lambda name: (name.startswith(_COMMITS), name)):
                    if self._synced.get(name, [])[2:] != self._local_stat(name):
                        self._upload(name)
            for name in self._synced.keys() - names:
                gfile.remove(self._url_of(name))
                del self._synced[name]
        self._save_state()

    def _sources(self) -> dict[str, str]:
        """Maps each complete file to the name to read it from: its own, or that of its spare."""
        if gfile.exists(self.url) and not gfile.isdir(self.url):
            return {"": ""}
        names = self._list()
        if _MARKER in names:
            return {}
        sources = {name: name for name in names if _is_visible(name)}
        for marker in (name for name in names if name.endswith(_MARKER) and not _is_visible(name)):
            folder, base = posixpath.split(marker.removesuffix(_MARKER))
            sources.pop(name := posixpath.join(folder, base[1:]), None)
            if _sidecar(name, _SPARE) in names:
                sources[name] = _sidecar(name, _SPARE)
        return sources

    def _list(self, folder: str = "") -> set[str]:
        names: set[str] = set()
        url = self._url_of(folder)
        for entry in gfile.listdir(url) if gfile.exists(url) else ():
            name = posixpath.join(folder, entry.strip("/"))
            if entry.strip("/") not in ("", ".", ".."):
                names |= self._list(name) if gfile.isdir(self._url_of(name)) else {name}
        return names

    def _download(self, name: str, source: str) -> bool:
        """Downloads one file. Returns False if it changed during the download."""
        remote, path = self._remote_stat(source), self.path / name
        is_synced = self._synced.get(name) == remote + self._local_stat(name)
        if is_synced and remote[0] > _ALWAYS_FETCHED and remote[1]:
            return True
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = atomic.temporary_name(path)
        gfile.copy(self._url_of(source), str(temporary), overwrite=True)
        is_marked = source == name != "" and gfile.exists(self._url_of(_sidecar(name, _MARKER)))
        if is_marked or self._remote_stat(source) != remote:
            return False
        temporary.replace(path)
        self._synced[name] = remote + self._local_stat(name)
        return True

    def _upload(self, name: str) -> None:
        path, spare, local = str(self.path / name), _sidecar(name, _SPARE), self._local_stat(name)
        gfile.makedirs(posixpath.dirname(self._url_of(name)))
        if is_replaced := name in self._synced:
            gfile.copy(path, self._url_of(spare), overwrite=True)
        with self._marker(_sidecar(name, _MARKER)):
            gfile.copy(path, self._url_of(name), overwrite=True)
        if is_replaced:
            gfile.remove(self._url_of(spare))
        self._synced[name] = self._remote_stat(name) + local

    @contextlib.contextmanager
    def _marker(self, marker: str) -> Iterator[None]:
        """Creates a marker for the length of the block. After an error, it stays."""
        self._put(marker, "")
        yield
        gfile.remove(self._url_of(marker))

    def _put(self, name: str, text: str) -> None:
        gfile.makedirs(self.url)
        with gfile.GFile(self._url_of(name), "w") as file:
            file.write(text)

    def _is_writer(self) -> bool:
        with (
            contextlib.suppress(tf.errors.NotFoundError),
            gfile.GFile(self._url_of(_WRITER)) as file,
        ):
            return file.read() == self._token
        return False

    def _url_of(self, name: str) -> str:
        return f"{self.url}/{name}" if name else self.url

    def _remote_stat(self, name: str) -> list[int]:
        status = gfile.stat(self._url_of(name))
        return [status.length, status.mtime_nsec]

    def _local_stat(self, name: str) -> list[int]:
        path = self.path / name
        return [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else [-1]

    def _local_names(self) -> set[str]:
        if self.path.is_file():
            return {""}
        files = (path for path in self.path.rglob("*") if path.is_file())
        return set(filter(_is_visible, (path.relative_to(self.path).as_posix() for path in files)))

    def _save_state(self) -> None:
        atomic.write_bytes(self._state_path, json.dumps(self._synced).encode(), wait=True)


def matching(pattern: str) -> list[str]:
    with _remote_access(pattern):
        return gfile.glob(pattern)


@contextlib.contextmanager
def _remote_access(url: str) -> Iterator[None]:
    """Refuses a scheme that TensorFlow lacks, and turns its errors into short messages."""
    scheme, schemes = url.partition("://")[0], sorted(filter(None, gfile.get_registered_schemes()))
    if scheme not in schemes:
        raise UserError(
            f"Cannot reach {url}: core TensorFlow has no {scheme}:// file system, only "
            f"{', '.join(f'{x}://' for x in schemes)}. Copy or mount the files on this machine, "
            "and give the local path."
        )
    try:
        yield
    except tf.errors.OpError as error:
        raise UserError(
            f"Cannot reach {url}: {error.message}. Check the address, your permissions and the "
            "free space."
        ) from None


def _is_visible(name: str) -> bool:
    return not any(part.startswith(".") for part in name.split("/"))


def _sidecar(name: str, ending: str) -> str:
    folder, base = posixpath.split(name)
    return posixpath.join(folder, f".{base}{ending}")

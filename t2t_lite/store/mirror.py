"""A local copy of a folder that only `tf.io.gfile` reaches, and safe writes back to it.

Nothing is renamed there, since such systems copy instead, or cannot. Only the making and removing
of an empty file is taken to be atomic. While `NAME` is written, the mark `.NAME.incomplete` stands
beside it. A reader then takes `.NAME.spare`, which was written first if `NAME` was being replaced,
or else does without the file. The mark `.incomplete` voids the whole folder.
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

__all__: list[str] = []

gfile = tf.io.gfile

_MARK, _SPARE, _WRITER = ".incomplete", ".spare", ".writer"
# These make the others count, so they go last.
_COMMITS = ("checkpoints/", "datagen.json", "saved_model.pb")
_ALWAYS_FETCHED = 1 << 20  # Times are too coarse to tell two quick writes of a small file apart.
_TRIES = 5


class Mirror:
    """`path` follows `url`, which may also be a single file. Hidden files are not mirrored."""

    def __init__(self, url: str, path: Path) -> None:
        self.url, self.path, self._token = url, path, secrets.token_hex()
        self._notes = path.with_name(".fetched.json")
        # For each file, its size and time there and here, when the two were last the same.
        self._known: dict[str, list[int]] = {}
        with contextlib.suppress(OSError, ValueError):
            self._known = json.loads(self._notes.read_bytes())

    def pull(self) -> None:
        """Starts again if a writer changes a file under its hands."""
        with self._reaching():
            for _ in range(_TRIES):
                with contextlib.suppress(tf.errors.NotFoundError):
                    sources = self._sources()
                    if all(self._fetch(name, source) for name, source in sources.items()):
                        break
            else:
                raise UserError(f"{self.url} keeps changing as it is read. Try again.")
        for name in self._local_names() - sources.keys():
            (self.path / name).unlink()
        self._known = {name: self._known[name] for name in sources}
        self._save_notes()

    def claim(self) -> None:
        """Becomes the one writer, and finishes or undoes what a killed one has left."""
        with self._reaching():
            self._put(_WRITER, self._token)
            names = self._listed()
            for name in filter(_is_shown, names):
                if _MARK in names or _beside(name, _MARK) in names:
                    gfile.remove(self._at(name))
            for name, source in self._sources().items():
                if source != name:
                    gfile.copy(self._at(source), self._at(name), overwrite=True)
            for ending in (_MARK, _SPARE):
                for name in names:
                    if name.endswith(ending) and not _is_shown(name):
                        gfile.remove(self._at(name))

    def release(self) -> None:
        with contextlib.suppress(tf.errors.OpError):
            if self._is_ours():
                gfile.remove(self._at(_WRITER))

    def push(self, as_one: bool = False) -> None:
        """Sends what has changed here, and then removes what is gone."""
        names = self._local_names()
        with self._reaching():
            if not self._is_ours():
                raise UserError(f"Another command has taken over {self.url}, so this one stops.")
            with self._marked(_MARK) if as_one else contextlib.nullcontext():
                for name in sorted(names, key=lambda name: (name.startswith(_COMMITS), name)):
                    if self._known.get(name, [])[2:] != self._here(name):
                        self._send(name)
            for name in self._known.keys() - names:
                gfile.remove(self._at(name))
                del self._known[name]
        self._save_notes()

    def _sources(self) -> dict[str, str]:
        """The name of each whole file, with that from which to read it."""
        if gfile.exists(self.url) and not gfile.isdir(self.url):
            return {"": ""}
        names = self._listed()
        if _MARK in names:
            return {}
        sources = {name: name for name in names if _is_shown(name)}
        for mark in (name for name in names if name.endswith(_MARK) and not _is_shown(name)):
            folder, base = posixpath.split(mark.removesuffix(_MARK))
            sources.pop(name := posixpath.join(folder, base[1:]), None)
            if _beside(name, _SPARE) in names:
                sources[name] = _beside(name, _SPARE)
        return sources

    def _listed(self, folder: str = "") -> set[str]:
        names: set[str] = set()
        for entry in gfile.listdir(self._at(folder)) if gfile.exists(self._at(folder)) else ():
            name = posixpath.join(folder, entry.strip("/"))
            if entry.strip("/") not in ("", ".", ".."):
                names |= self._listed(name) if gfile.isdir(self._at(name)) else {name}
        return names

    def _fetch(self, name: str, source: str) -> bool:
        """Whether the file has stayed the same meanwhile."""
        there, path = self._there(source), self.path / name
        is_known = self._known.get(name) == there + self._here(name)
        if is_known and there[0] > _ALWAYS_FETCHED and there[1]:
            return True
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = atomic.temporary_name(path)
        gfile.copy(self._at(source), str(draft), overwrite=True)
        is_marked = source == name != "" and gfile.exists(self._at(_beside(name, _MARK)))
        if is_marked or self._there(source) != there:
            return False
        draft.replace(path)
        self._known[name] = there + self._here(name)
        return True

    def _send(self, name: str) -> None:
        path, spare, here = str(self.path / name), _beside(name, _SPARE), self._here(name)
        gfile.makedirs(posixpath.dirname(self._at(name)))
        if is_replaced := name in self._known:
            gfile.copy(path, self._at(spare), overwrite=True)
        with self._marked(_beside(name, _MARK)):
            gfile.copy(path, self._at(name), overwrite=True)
        if is_replaced:
            gfile.remove(self._at(spare))
        self._known[name] = self._there(name) + here

    @contextlib.contextmanager
    def _marked(self, mark: str) -> Iterator[None]:
        """After an error the mark stays."""
        self._put(mark, "")
        yield
        gfile.remove(self._at(mark))

    def _put(self, name: str, text: str) -> None:
        gfile.makedirs(self.url)
        with gfile.GFile(self._at(name), "w") as file:
            file.write(text)

    def _is_ours(self) -> bool:
        with contextlib.suppress(tf.errors.NotFoundError), gfile.GFile(self._at(_WRITER)) as file:
            return file.read() == self._token
        return False

    def _at(self, name: str) -> str:
        return f"{self.url}/{name}" if name else self.url

    def _there(self, name: str) -> list[int]:
        status = gfile.stat(self._at(name))
        return [status.length, status.mtime_nsec]

    def _here(self, name: str) -> list[int]:
        path = self.path / name
        return [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else [-1]

    def _local_names(self) -> set[str]:
        if self.path.is_file():
            return {""}
        files = (path for path in self.path.rglob("*") if path.is_file())
        return set(filter(_is_shown, (path.relative_to(self.path).as_posix() for path in files)))

    def _save_notes(self) -> None:
        atomic.write_bytes(self._notes, json.dumps(self._known).encode(), wait=True)

    def _reaching(self) -> contextlib.AbstractContextManager:
        return _reaching(self.url)


def matching(pattern: str) -> list[str]:
    with _reaching(pattern):
        return gfile.glob(pattern)


@contextlib.contextmanager
def _reaching(url: str) -> Iterator[None]:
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
            f"Cannot reach {url}: {error.message}. Check the address, your rights and the space."
        ) from None


def _is_shown(name: str) -> bool:
    return not any(part.startswith(".") for part in name.split("/"))


def _beside(name: str, ending: str) -> str:
    folder, base = posixpath.split(name)
    return posixpath.join(folder, f".{base}{ending}")

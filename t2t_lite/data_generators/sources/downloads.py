"""Fetches the files that a problem declares, unless they are there already."""

import hashlib
import http.client
import logging
import shutil
import time
import urllib.error
import urllib.parse
import urllib.request
from http import HTTPStatus
from pathlib import Path
from typing import Any

from t2t_lite.errors import UserError
from t2t_lite.store import atomic, locks
from t2t_lite.store.atomic import StrPath

__all__: list[str] = []

_TIMEOUT_SECONDS = 60
_PAUSES = (1, 2, 4, 8)  # Seconds before each further try. One that gets on is not counted.
_ARCHIVE_SUFFIXES = (".tar", ".tgz", ".gz", ".bz2", ".xz", ".zip")
_WORTH_RETRYING = (408, 416, 429, 500, 502, 503, 504)

_log = logging.getLogger(__name__)


def maybe_download(directory: StrPath, filename: str, uri: str, sha256: str | None = None) -> str:
    """The path of `directory/filename`, which is first fetched if it is missing.

    A broken download is tried again. If the server allows, it goes on where it broke off, in this
    call or the next.

    Args:
        directory: Where the file belongs. It is made if need be.
        filename: The file's name there. It has that name only once it is whole.
        uri: An `http`, `https` or `ftp` address, or the path of a file to copy.
        sha256: The file's checksum, if its publisher gives one.
    """
    path = Path(directory, filename)
    if path.exists():
        check_sum(path, sha256, f"{path}", "Delete it, and run again.")
        return str(path)
    _log.info("Downloading %s to %s", uri, path)
    with locks.held(path.parent, "download", path.name):
        _Download(uri, path).complete(sha256)
    return str(path)


def maybe_download_from_drive(directory: StrPath, filename: str, url: str) -> str:
    """`maybe_download` for Google Drive, which wants the download of a large file confirmed."""
    return maybe_download(directory, filename, f"{url}{'&' if '?' in url else '?'}confirm=t")


class _Download:
    """The part that has come, and beside it the server's tag for that version of the file."""

    def __init__(self, uri: str, path: Path) -> None:
        self._uri, self._path, self._part = uri, path, atomic.temporary_name(path)
        self._tag = path.with_name(f".{path.name}.version")

    def complete(self, sha256: str | None) -> None:
        cure = f"Get the file another way, and save it as {self._path}."
        try:
            self._insist()
            check_sum(self._part, sha256, f"The download of {self._uri}", cure)
            atomic.install(self._part, self._path)
        except (OSError, http.client.HTTPException) as error:
            if self._kept:
                cure = f"Run again to go on from byte {self._kept:,}."
            else:
                self._forget()
            raise UserError(f"Cannot download {self._uri}: {_cause(error)}. {cure}") from None
        except UserError:
            self._forget()
            raise
        self._forget()

    def _insist(self) -> None:
        failures, furthest = 0, self._kept
        while True:
            try:
                return self._fetch()
            except (OSError, http.client.HTTPException) as error:
                if self._kept > furthest:
                    failures, furthest = 0, self._kept
                if failures == len(_PAUSES) or not _is_passing(error):
                    raise
                if getattr(error, "code", None) == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    self._forget()
                _log.warning("The download broke off: %s. Trying again.", _cause(error))
                time.sleep(_PAUSES[failures])
                failures += 1

    @property
    def _kept(self) -> int:
        """The bytes that need not be fetched again."""
        return self._part.stat().st_size if self._part.exists() and self._tag.exists() else 0

    def _forget(self) -> None:
        self._tag.unlink(missing_ok=True)
        self._part.unlink(missing_ok=True)

    def _fetch(self) -> None:
        if "://" not in self._uri:
            shutil.copyfile(Path(self._uri).expanduser(), self._part)
            return
        if urllib.parse.urlsplit(self._uri).scheme not in ("http", "https", "ftp", "file"):
            raise OSError("only http, https and ftp addresses are fetched")
        request = urllib.request.Request(self._uri)
        if self._kept:  # A server whose file has changed answers with the whole of it.
            request.add_header("Range", f"bytes={self._kept}-")
            request.add_header("If-Range", self._tag.read_text("utf-8"))
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            promised = self._begin(response)
            with self._part.open("ab") as file:
                while block := getattr(response, "read1", response.read)(1 << 20):
                    file.write(block)
                size = file.tell()
        if promised.isdecimal() and size < int(promised):
            raise ConnectionError(f"it ended after {size:,} of {int(promised):,} bytes")

    def _begin(self, response: Any) -> str:
        """Makes ready for what the server sends, and returns the size that it promises in all."""
        headers = response.headers
        is_archive = self._path.name.endswith(_ARCHIVE_SUFFIXES)
        if is_archive and headers.get_content_type() == "text/html":
            raise OSError("the server sent a web page in place of the archive")
        if response.status == HTTPStatus.PARTIAL_CONTENT:
            if not headers.get("Content-Range", "").startswith(f"bytes {self._kept}-"):
                self._forget()
                raise ConnectionError("the server sent another part than was asked for")
            return headers["Content-Range"].rpartition("/")[2]
        self._forget()
        tags = headers.get("ETag", ""), headers.get("Last-Modified", "")
        if tag := next((tag for tag in tags if tag and not tag.startswith("W/")), None):
            atomic.write_bytes(self._tag, tag.encode())
        return headers.get("Content-Length", "")


def _cause(error: Exception) -> Any:
    return error.reason if type(error) is urllib.error.URLError else error


def _is_passing(error: Exception) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        return error.code in _WORTH_RETRYING
    return isinstance(_cause(error), ConnectionError | TimeoutError | http.client.HTTPException)


def check_sum(path: Path, sha256: str | None, subject: str, cure: str) -> None:
    if sha256 is None:
        return
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != sha256.lower():
        raise UserError(f"{subject} has the SHA-256 {found}, not {sha256}. {cure}")

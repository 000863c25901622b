"""Fetches the files that a problem declares, unless they are there already."""

import hashlib
import http.client
import logging
import shutil
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import BinaryIO

from t2t_lite.errors import UserError
from t2t_lite.store import atomic
from t2t_lite.store.atomic import StrPath

__all__: list[str] = []

_TIMEOUT_SECONDS = 60
_ARCHIVE_SUFFIXES = (".tar", ".tgz", ".gz", ".bz2", ".xz", ".zip")

_log = logging.getLogger(__name__)


def maybe_download(directory: StrPath, filename: str, uri: str, sha256: str | None = None) -> str:
    """The path of `directory/filename`, which is first fetched if it is missing.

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
    path.parent.mkdir(parents=True, exist_ok=True)
    _log.info("Downloading %s to %s", uri, path)
    cure = f"Get the file another way, and save it as {path}."
    with atomic.writing(path) as file:
        try:
            _copy(uri, file, is_archive=filename.endswith(_ARCHIVE_SUFFIXES))
        except (OSError, http.client.HTTPException) as error:
            cause = error.reason if type(error) is urllib.error.URLError else error
            raise UserError(f"Cannot download {uri}: {cause}. {cure}") from None
        file.flush()
        check_sum(Path(file.name), sha256, f"The download of {uri}", cure)
    return str(path)


def maybe_download_from_drive(directory: StrPath, filename: str, url: str) -> str:
    """`maybe_download` for Google Drive, which wants the download of a large file confirmed."""
    return maybe_download(directory, filename, f"{url}{'&' if '?' in url else '?'}confirm=t")


def _copy(uri: str, file: BinaryIO, is_archive: bool) -> None:
    if "://" not in uri:
        with Path(uri).expanduser().open("rb") as source:
            shutil.copyfileobj(source, file)
        return
    if urllib.parse.urlsplit(uri).scheme not in ("http", "https", "ftp", "file"):
        raise OSError("only http, https and ftp addresses are fetched")
    with urllib.request.urlopen(uri, timeout=_TIMEOUT_SECONDS) as response:
        if is_archive and response.headers.get_content_type() == "text/html":
            raise OSError("the server sent a web page in place of the archive")
        shutil.copyfileobj(response, file)
        promised = response.headers.get("Content-Length", "")
        if promised.isdecimal() and file.tell() < int(promised):
            raise OSError(f"it ended after {file.tell():,} of {int(promised):,} bytes")


def check_sum(path: Path, sha256: str | None, subject: str, cure: str) -> None:
    if sha256 is None:
        return
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != sha256.lower():
        raise UserError(f"{subject} has the SHA-256 {found}, not {sha256}. {cure}")

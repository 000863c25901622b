"""Writes that either happen whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from t2t_lite.errors import UserError

__all__: list[str] = []

StrPath = str | os.PathLike[str]


def temporary_name(path: Path) -> Path:
    """Where `path` is written first. The leading dot keeps it out of T2T's shard patterns."""
    return path.with_name(f".{path.name}.incomplete")


@contextlib.contextmanager
def writing(path: StrPath) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` once the block has ended without an error."""
    final = Path(path)
    if final.exists() and not final.is_file():  # A device or a pipe must not be replaced.
        with final.open("wb") as file:
            yield file
        return
    final = final.resolve()
    temporary = temporary_name(final)
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(final)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def check_new(path: StrPath, flag: str) -> None:
    """Refuses a place for a new folder that has anything to lose."""
    final = Path(path).expanduser()
    if final.exists() and (final.is_file() or any(final.iterdir())):
        raise UserError(f"{path} is not an empty folder. Choose a new {flag}.")


@contextlib.contextmanager
def folder(path: StrPath) -> Iterator[Path]:
    """An empty folder that takes the name `path` once the block has ended without an error."""
    final = Path(path).expanduser().resolve()
    draft = temporary_name(final)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        if final.exists():
            final.rmdir()
        draft.rename(final)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_bytes(path: StrPath, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)

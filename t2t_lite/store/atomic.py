"""Writes that either happen whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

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
        install(temporary, final)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def install(draft: Path, final: Path) -> None:
    """Renames a file, in such a way that a power cut cannot leave the name without the content."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    draft.replace(final)
    with contextlib.suppress(OSError):  # Windows cannot open a folder, and need not.
        folder = os.open(final.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_bytes(path: StrPath, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)

"""A journal of decoded lines, from which an interrupted decoding of a file resumes."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple


class Result(NamedTuple):
    """The line to write for one input line, and the warnings and flags of its output."""

    text: str
    warnings: list[str]
    flags: Sequence[str] = ()


class Journal:
    """A JSON Lines file with an entry for each line done: a hash of its input, and its result.

    The hash includes the `fingerprint` of the model and the settings, so an entry is replayed only
    where decoding would give the same result.
    """

    def __init__(self, file: BinaryIO, fingerprint: str) -> None:
        self._file, self._salt = file, hashlib.sha256(fingerprint.encode(errors="replace")).digest()

    def replay(self, inputs: Sequence[str]) -> list[Result]:
        """The stored results of the next inputs. At the first mismatch, the rest is discarded."""
        results = []
        for text in inputs:
            start, entry = self._file.tell(), self._file.readline()
            with contextlib.suppress(ValueError, TypeError):  # A kill may have cut it short.
                key, *result = json.loads(entry)
                if key == self._hash(text) and entry.endswith(b"\n"):
                    results.append(Result(*result))
                    continue
            self._file.truncate(self._file.seek(start))
            break
        return results

    def append(self, inputs: Sequence[str], results: Sequence[Result]) -> None:
        for text, result in zip(inputs, results, strict=True):
            self._file.write(f"{json.dumps([self._hash(text), *result])}\n".encode())
        self._file.flush()

    def _hash(self, text: str) -> str:
        content = text.encode(errors="surrogatepass")
        return hashlib.blake2b(content, digest_size=8, key=self._salt).hexdigest()


def read(path: Path) -> Iterator[Result]:
    """All the results of a journal that is complete."""
    with path.open("rb") as file:
        for entry in file:
            yield Result(*json.loads(entry)[1:])


@contextlib.contextmanager
def open_journal(output: Path, fingerprint: str) -> Iterator[Journal]:
    """Opens the journal beside `output`. It is kept only if the block fails after some work."""
    path = output.with_name(f".{output.name}.journal")
    path.touch()
    try:
        with path.open("r+b") as file:
            yield Journal(file, fingerprint)
    except BaseException:
        if not path.stat().st_size:
            path.unlink()
        raise
    path.unlink()
